// What follows an attempt: a relay, a failover, a retry, a second track, or the end.
//
// Once the upstream may have seen a request, it is sent again only if it is `repeatable` or the reply
// promises that nothing was done. Whether an end may be retried is decided apart from whether a retry can be
// afforded.

#include <algorithm>
#include <utility>

#include "policy/lane_state.hpp"
#include "stopbank/call.hpp"

namespace stopbank {
namespace {

// A connection that closes down gracefully turns an attempt away once; more than this is a refusal.
constexpr std::uint8_t most_unseen_resends = 3;

}  // namespace

using policy::Fault;
using policy::Finding;
using policy::listed;
using Stage = policy::Progress::Stage;

void Call::on_sent(Track track) {
    if (std::exchange(attempts_[track].sent, true)) return;
    ++progress_.seen;
    progress_.prepaid = false;
    progress_.reply_kept = false;
}

void Call::on_reply(Track track, const Reply& reply, TimePoint now) {
    Attempt& attempt = attempts_[track];
    attempt.permit.on_late_reply(reply, now);
    if (attempt.state != Attempt::State::flying) return;
    attempt.state = Attempt::State::none;
    progress_.fault = Fault::reply;
    progress_.status = reply.status;

    const bool retryable =
        listed(route().settings().retry.on.statuses, reply.status) && !reply.retry_forbidden &&
        (reply.status != 429 || reply.retry_after) &&
        (progress_.repeatable || listed(route().upstream_settings().unprocessed, reply.status));
    if (retryable && (flying() != nullptr || plan_retry(reply.retry_after, now))) {
        attempt.state = Attempt::State::set_aside;
        progress_.reply_kept = true;
        return;
    }
    progress_.answer = track;
    finish(now);
}

void Call::on_streaming(TimePoint now) {
    if (flying() == nullptr) return;
    stop_seeking();
    progress_.stage = Stage::flying;
    progress_.resume_at = never;
    for (Attempt& attempt : attempts_) {
        if (attempt.state != Attempt::State::flying || std::exchange(attempt.permit.hold_.streaming, true))
            continue;
        attempt.permit.stop_awaiting(Finding::mishap, now);
    }
}

void Call::on_failure(Track track, Failure failure, TimePoint now) {
    lane_.set_time(now);
    Attempt& attempt = attempts_[track];
    Permit& permit = attempt.permit;
    if (std::exchange(attempt.state, Attempt::State::none) != Attempt::State::flying) {
        permit = {};
        return;
    }
    progress_.lacked_socket = failure == Failure::local;
    if (failure != Failure::local) progress_.loss = policy::Loss::failed;
    const policy::Sequel sequel = judge(failure, attempt, now);
    if (!sequel.at_once || !progress_.resendable || seeking()) {
        permit.stop_awaiting(sequel.finding, now);
        permit = {};
        return after_loss(sequel.retryable, now);
    }

    if (!sequel.counts) --progress_.used;
    progress_.stage = Stage::ready;
    permit.report(sequel.finding, permit.hold_.awaiting, now);
    // The next attempt inherits a full set of slots, so that it does not queue again.
    progress_.seated = permit.hold_.awaiting;
    if (progress_.seated) permit.release_endpoint();
    permit = {};
}

policy::Sequel Call::judge(Failure failure, Attempt& attempt, TimePoint now) {
    const Triggers& on = route().settings().retry.on;
    switch (failure) {
        case Failure::local: return {};
        case Failure::stale:
        case Failure::reset:
            if (!progress_.safe) progress_.in_doubt = true;
            if (failure == Failure::stale && !std::exchange(progress_.resent_stale, true)) {
                progress_.fresh_connection = true;
                return {.at_once = progress_.repeatable};
            }
            progress_.fault = Fault::reset;
            return {.finding = Finding::failed, .retryable = on.reset && progress_.repeatable};
        case Failure::unseen:
            if (attempt.sent) --progress_.seen;
            progress_.prepaid = true;
            if (progress_.resent_unseen == most_unseen_resends) break;
            ++progress_.resent_unseen;
            return {.at_once = true, .counts = false};
        case Failure::connect: break;
    }
    progress_.fault = Fault::connect;
    progress_.unreachable |= attempt.permit.endpoint_->bit();
    const bool another = lane_.visit(route()).endpoints(now).has_other_than(progress_.unreachable);
    return {.finding = Finding::unreachable,
            .retryable = on.connect,
            .at_once = on.connect && another,
            .counts = false};
}

// Its reply may be waiting to be read, and a retry would only add to this thread's work.
bool Call::extend(Attempt& attempt, TimePoint now) {
    const std::optional<Duration>& timeout = route().settings().attempt_timeout;
    if (!timeout || now >= progress_.due || !attempt.permit.clouded(now)) return false;
    attempt.dispatch.due = std::min(progress_.due, now + *timeout);
    return true;
}

Step Call::time_out(Track track, TimePoint now) {
    Attempt& attempt = attempts_[track];
    // A caller's short deadline, or time spent in our own queue, is not the upstream's fault.
    const RouteSettings& settings = route().settings();
    const Duration deadline = settings.deadline - settings.reserve;
    const Duration elapsed = attempt.permit.elapsed(now);
    const bool shortened = progress_.given < deadline - deadline / 10;
    const bool had_its_time = elapsed >= settings.attempt_timeout.value_or(longest_duration) ||
                              (!shortened && elapsed >= deadline / 2);
    const bool blamed = !attempt.permit.hold_.streaming && !attempt.permit.clouded(now) &&
                        (had_its_time || attempt.permit.overdue(now));

    attempt.state = Attempt::State::none;
    attempt.permit.abandon({.sent = attempt.sent, .write = !progress_.safe, .blamed = blamed}, now);
    if (blamed) progress_.fault = Fault::timeout;
    if (attempt.sent && !progress_.safe) progress_.in_doubt = true;
    progress_.loss = policy::Loss::timed_out;
    after_loss(settings.retry.on.timeout && (progress_.repeatable || !attempt.sent), now);
    return {Step::Kind::abandon, track};
}

// The caller has gone, or the other track has answered.
Step Call::part_with(Track track, TimePoint now) {
    Attempt& attempt = attempts_[track];
    Permit& permit = attempt.permit;
    attempt.state = Attempt::State::none;
    if (!permit.hold_.answered) {
        permit.abandon({.sent = attempt.sent,
                        .write = !progress_.safe,
                        .blamed = permit.overdue(now),
                        .overtaken = progress_.answer.has_value()},
                       now);
    }
    return {Step::Kind::abandon, track};
}

void Call::after_loss(bool retryable, TimePoint now) {
    if (flying() != nullptr || (retryable && plan_retry(std::nullopt, now))) return;
    stop(Refusal::overloaded, now);
}

bool Call::may_resend() const {
    return progress_.resendable && (progress_.repeatable || route().upstream_settings().unprocessed.any());
}

bool Call::has_attempts_left() const {
    return !progress_.already_retried && progress_.used < route().settings().retry.attempts;
}

bool Call::afford_retry(TimePoint now) {
    return route().upstream()->afford_retry(route().settings().retry, lane_.visit(route()).batch, now);
}

bool Call::plan_retry(std::optional<Duration> retry_after, TimePoint now) {
    if (!progress_.resendable) return false;
    // A second track that is on its way becomes the retry.
    if (seeking()) return true;
    if (!has_attempts_left()) return false;

    const Duration room = std::max(last_start(now), now + (progress_.due - now) / 4) - now;
    const Duration least = std::max(retry_after.value_or(Duration::zero()), Duration::zero());
    const Duration backoff = policy::backoff(route().settings().retry, progress_.used, lane_.random());
    // The backoff spreads out those who were all told the same time, as far as there is room.
    if (now >= progress_.due || (least > Duration::zero() ? least : backoff) > room) return false;
    if (!afford_retry(now)) return false;
    pause(now + std::min(least + backoff, room), false);
    return true;
}

// When to think of a second track: a hedge if the route has them, or else a reissue of a stuck attempt.
TimePoint Call::first_look(std::size_t endpoints, TimePoint now) const {
    if (progress_.had_second_track || !progress_.repeatable || progress_.already_retried) return never;
    const std::optional<HedgeSettings>& hedge = route().settings().hedge;
    if (hedge && hedge->after) return now + *hedge->after;
    if (!hedge && (endpoints < 2 || !may_reissue())) return never;
    const policy::Usual usual = route().usual(now);
    if (hedge && usual.known()) return now + usual.slow_tail();
    return now + usual.far_beyond();
}

bool Call::may_reissue() const {
    const RouteSettings& settings = route().settings();
    return (progress_.safe || settings.idempotent) && settings.retry.on.timeout && has_attempts_left();
}

void Call::consider_second_track(TimePoint now) {
    const Attempt& attempt = *flying();
    const Duration elapsed = attempt.permit.elapsed(now);
    progress_.resume_at = never;
    if (!progress_.resendable || now >= last_start(now)) return;

    const std::optional<HedgeSettings>& hedge = route().settings().hedge;
    const bool hedges = hedge && (hedge->after || route().usual(now).known()) &&
                        !attempt.permit.clouded(now) &&
                        route().admission().try_take(route(), waiter_.tenant, lane_.actor());
    progress_.seated = hedges;
    if ((hedges || (may_reissue() && looks_stuck(attempt.permit, now))) && afford_retry(now)) {
        progress_.had_second_track = true;
        progress_.prepaid = false;
        progress_.stage = Stage::ready;
        return;
    }
    return_slots();
    if (may_reissue()) progress_.resume_at = now + std::max(elapsed / 2, route().usual(now).far_beyond() / 2);
}

// Its endpoint has gone quiet while another is answering, so this is no slowdown that all of them share.
bool Call::looks_stuck(const Permit& permit, TimePoint now) {
    const Duration elapsed = permit.elapsed(now);
    const TimePoint lately = now - elapsed / 2;
    if (!permit.overdue(now) || permit.endpoint_->answered_since(lately)) return false;
    const auto* choice =
        lane_.visit(route()).endpoints(now).pick(progress_.tried, progress_.tried, lane_.random());
    if (choice == nullptr || ((*choice)->bit() & progress_.tried) != 0) return false;
    // In light traffic the other may merely be idle, which is weaker evidence and so takes longer.
    return (*choice)->answered_since(lately) ||
           ((*choice)->outstanding == 0 && elapsed >= progress_.given / 3);
}

}  // namespace stopbank
