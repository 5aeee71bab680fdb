// The end of a call: the honest reason, the breaker's one outcome, and giving back all that it holds.

#include <algorithm>
#include <utility>

#include "policy/lane_state.hpp"
#include "stopbank/call.hpp"

namespace stopbank {
namespace {

using policy::Fault;

// Callers read whole seconds, so a spread of less would not part them.
Duration jittered(Refusal reason, Duration known_wait, Random& random) {
    switch (reason) {
        case Refusal::rate_limited: return from_seconds(to_seconds(known_wait) * random.between(1, 1.2));
        case Refusal::overloaded:
        case Refusal::queue_full:
        case Refusal::breaker_open:
        case Refusal::no_endpoints: return known_wait + from_seconds(random.between(0.1, 2));
        default: return {};
    }
}

// Absent where the attempt says nothing either way.
std::optional<bool> counts_as_failure(const Triggers& on, Fault fault, unsigned status) {
    if (fault == Fault::reply) return policy::listed(on.statuses, status);
    const bool counts = (fault == Fault::connect && on.connect) || (fault == Fault::reset && on.reset) ||
                        (fault == Fault::timeout && on.timeout);
    return counts ? std::optional(true) : std::nullopt;
}

}  // namespace

using Stage = policy::Progress::Stage;

// No further attempt will be made, for `reason`. What earlier attempts came to is the better reason, as a
// 503 promises that nothing was done.
bool Call::stop(Refusal reason, TimePoint now, Duration retry_after) {
    if (flying() != nullptr) {
        stop_seeking();
        progress_.stage = Stage::flying;
        progress_.resume_at = never;
        return false;
    }
    const bool timed_out = progress_.loss == policy::Loss::timed_out;
    if (progress_.in_doubt) {
        reason = Refusal::outcome_unknown;
    } else if (progress_.loss != policy::Loss::none || progress_.seen > 0) {
        reason = timed_out ? Refusal::deadline_exceeded : Refusal::upstream_failed;
    }
    refused_ = {.reason = reason,
                .retry_after = jittered(reason, retry_after, lane_.random()),
                .timed_out = timed_out,
                .reply_stands = progress_.reply_kept && !progress_.in_doubt,
                .shortage = shortage_behind(reason)};
    finish(now);
    return false;
}

std::optional<Shortage> Call::shortage_behind(Refusal reason) const {
    if (reason == Refusal::overloaded && progress_.lacked_socket) return Shortage::sockets;
    const bool for_time = progress_.loss == policy::Loss::timed_out || reason == Refusal::overloaded ||
                          reason == Refusal::queue_full;
    if (for_time && lane_.lag().clouds(progress_.due - progress_.given, progress_.given))
        return Shortage::cpu;
    return std::nullopt;
}

void Call::cancel(TimePoint now) {
    lane_.set_time(now);
    if (progress_.stage == Stage::ended) {
        if (progress_.answer) attempts_[*progress_.answer].state = Attempt::State::unwanted;
    } else {
        // A caller who hangs up is no evidence, unless the wait was already far too long; and never for a
        // probe.
        const Attempt* attempt = flying();
        const bool overdue = attempt != nullptr && progress_.pass.kind != policy::BreakerPass::Kind::probe &&
                             attempt->permit.overdue(now);
        progress_.fault = overdue ? Fault::timeout : Fault::none;
        finish(now);
    }
    progress_.answer.reset();
    for (Attempt& attempt : attempts_) {
        if (attempt.state == Attempt::State::none) continue;
        if (attempt.sent && !progress_.safe && !attempt.permit.hold_.answered) progress_.in_doubt = true;
        attempt.state = attempt.permit.endpoint_ ? Attempt::State::unwanted : Attempt::State::none;
    }
    refused_ = {.reason = progress_.in_doubt ? Refusal::outcome_unknown : Refusal::deadline_exceeded};
}

void Call::finish(TimePoint now) {
    stop_seeking();
    progress_.stage = Stage::ended;
    for (Attempt& attempt : attempts_) {
        if (attempt.state == Attempt::State::flying) attempt.state = Attempt::State::unwanted;
    }
    tell_breaker(now);
}

void Call::tell_breaker(TimePoint now) {
    const policy::BreakerPass pass = std::exchange(progress_.pass, {});
    if (pass.kind == policy::BreakerPass::Kind::none) return;
    const policy::BreakerRules& rules = route().breaker_rules();
    const std::optional<bool> failed = counts_as_failure(rules.on, progress_.fault, progress_.status);
    // A service that still answers, however late, is overloaded rather than down, and the limit mends that.
    // Its failures also come in runs, as the queue gives up on many retries at once.
    const bool overloaded = rules.cautious && failed == true && route().gate().awaiting.capped() &&
                            route().memory().latency.answered_since(now - (now - progress_.first_sent) / 2);
    if (!failed || overloaded) return route().breaker()->drop(pass, waiter_.tenant);
    const Duration took = now - progress_.first_sent;
    const bool slow =
        rules.slow_call && took > *rules.slow_call && !lane_.lag().clouds(progress_.first_sent, took);
    // A probe passes at the head, as a long stream would keep the breaker half-open.
    if (policy::Hold& hold = attempts_[progress_.answer.value_or(0)].permit.hold_;
        progress_.answer && hold.verdict_follows && pass.kind == policy::BreakerPass::Kind::ordinary) {
        hold.pass = pass;
        hold.slow = slow;
        return;
    }
    route().breaker()->report(pass, waiter_.tenant,
                              {.failed = *failed,
                               .slow = slow,
                               .took = took,
                               .tried = progress_.tried,
                               .endpoints = route().upstream()->usable_endpoints()},
                              now, lane_.random());
}

void Call::stop_seeking() {
    if (!seeking() && !progress_.seated) return;
    const TimePoint now = lane_.actor().now;
    if (progress_.stage == Stage::queued) {
        progress_.queued += now - waiter_.since;
        progress_.seated = route().admission().leave(waiter_) == policy::Waiter::Verdict::granted;
    }
    leave_lobby(now);
    return_slots();
}

void Call::leave_lobby(TimePoint now) {
    if (!std::exchange(progress_.in_lobby, false)) return;
    route().gate().lobby.leave(waiter_.bytes);
    progress_.queued += now - waiter_.since;
}

void Call::return_slots() {
    if (!std::exchange(progress_.seated, false)) return;
    route().admission().give_back(new_hold(lane_.actor().now), lane_.actor());
}

// An ended call touches nothing of its route here, as the Policy may be gone.
void Call::clear() {
    if (progress_.stage != Stage::ended) {
        progress_.fault = Fault::none;
        finish(lane_.actor().now);
    }
    for (Attempt& attempt : attempts_) {
        attempt.state = Attempt::State::none;
        if (attempt.permit.endpoint_) attempt.permit.release();
    }
}

}  // namespace stopbank
