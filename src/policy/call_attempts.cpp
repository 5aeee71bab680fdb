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

bool listed(const StatusSet& statuses, unsigned status) {
    return status < statuses.size() && statuses[status];
}

}  // namespace

using policy::Fault;
using policy::Finding;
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

void Call::on_failure(Track track, Failure failure, TimePoint now) {
    lane_.set_time(now);
    Attempt& attempt = attempts_[track];
    if (std::exchange(attempt.state, Attempt::State::none) != Attempt::State::flying) {
        attempt.permit = {};
        return;
    }
    const bool seen = failure == Failure::reset || failure == Failure::stale;
    if (seen && !progress_.safe) progress_.in_doubt = true;
    if (failure == Failure::stale && progress_.resent_stale) failure = Failure::reset;
    if (failure != Failure::local) progress_.loss = policy::Loss::failed;

    const Triggers& on = route().settings().retry.on;
    Finding finding = Finding::mishap;
    bool retryable = false;
    bool at_once = false;
    switch (failure) {
        case Failure::connect:
            finding = Finding::unreachable;
            progress_.fault = Fault::connect;
            progress_.unreachable |= attempt.permit.endpoint_->bit();
            retryable = on.connect;
            at_once = on.connect && lane_.visit(route()).endpoints(now).has_other_than(progress_.unreachable);
            break;
        case Failure::reset:
            finding = Finding::failed;
            progress_.fault = Fault::reset;
            retryable = on.reset && progress_.repeatable;
            break;
        case Failure::stale:
            at_once = progress_.repeatable;
            progress_.resent_stale = progress_.fresh_connection = at_once;
            break;
        case Failure::local: break;
    }

    if (at_once && progress_.resendable && !seeking()) {
        // The next attempt inherits the slots, so it does not queue again.
        attempt.permit.report(finding, true, now);
        attempt.permit.release_endpoint();
        if (failure == Failure::connect) --progress_.used;
        progress_.seated = true;
        progress_.stage = Stage::ready;
        return;
    }
    attempt.permit.stop_awaiting(finding, now);
    attempt.permit = {};
    after_loss(retryable, now);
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
    const bool blamed = had_its_time || route().usual(now).is_far_beyond(elapsed);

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
                        .blamed = route().usual(now).is_far_beyond(permit.elapsed(now)),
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
    if (!route().usual(now).is_far_beyond(elapsed) || permit.endpoint_->answered_since(lately)) return false;
    const auto* choice =
        lane_.visit(route()).endpoints(now).pick(progress_.tried, progress_.tried, lane_.random());
    if (choice == nullptr || ((*choice)->bit() & progress_.tried) != 0) return false;
    // In light traffic the other may merely be idle, which is weaker evidence and so takes longer.
    return (*choice)->answered_since(lately) ||
           ((*choice)->outstanding == 0 && elapsed >= progress_.given / 3);
}

}  // namespace stopbank
