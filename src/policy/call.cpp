// The order of the policies:
//
//     begin:    deadline -> our own lag -> rate limits -> endpoints -> breaker
//     advance:  pause -> backpressure -> slots, or the queue -> budgets' rates -> endpoint -> send
//
// Every attempt goes through `advance`. What follows an attempt is in call_attempts.cpp, and the end of the
// call in call_end.cpp. A function that returns false has paused, queued or stopped the call.

#include "stopbank/call.hpp"

#include <algorithm>

#include "policy/fleet_lease.hpp"
#include "policy/hash.hpp"
#include "policy/lane_state.hpp"

namespace stopbank {

using Stage = policy::Progress::Stage;
using Verdict = policy::Waiter::Verdict;

namespace {

// Says whether it has lapsed. The first thread to notice cuts the fleet's limits back to their floors.
bool enforce_lease(const policy::RouteState& route, TimePoint now) {
    policy::Lease* lease = route.generation().lease.get();
    return lease != nullptr && lease->lapsed(now);
}

}  // namespace

Call::Call(Lane& lane, Owner& owner) : lane_(*lane.state_), owner_(owner) {
    waiter_.call = this;
    waiter_.inbox = &lane_.inbox();
}

Call::~Call() {
    clear();
}

bool Call::begin(const Route& named_route, const CallRequest& request, TimePoint now) {
    lane_.set_time(now);
    clear();
    const RouteSettings& settings = named_route.settings();
    waiter_.route = &static_cast<const policy::RouteState&>(named_route);
    waiter_.tenant = policy::hash_name(request.tenant);
    waiter_.tenant_name = request.tenant;
    waiter_.bytes = request.bytes;
    waiter_.tier =
        request.background ? policy::background_tier : static_cast<policy::Tier>(settings.priority);
    quota_.reset();

    const Duration given =
        std::min(settings.deadline, request.timeout.value_or(settings.deadline)) - settings.reserve;
    progress_ = {.due = now + given - request.spent,
                 .given = given,
                 .address = request.address,
                 .stage = Stage::ready,
                 .safe = request.safe,
                 .repeatable = request.safe || settings.idempotent ||
                               (settings.upstream_deduplicates && request.has_idempotency_key),
                 .already_retried = request.already_retried};

    if (given <= request.spent) return stop(Refusal::deadline_exceeded, now);
    if (lane_.lag().standing() != Duration::zero() && !pass_lag(now)) return false;
    if (!route().call_rates().empty() && !draw_tokens(false, now)) return false;
    if (route().upstream()->usable_endpoints() == 0) return stop(Refusal::no_endpoints, now);
    return route().breaker() == nullptr || pass_breaker(now);
}

Step Call::next(TimePoint now) {
    lane_.set_time(now);
    for (Track track = 0; track < max_tracks; ++track) {
        Attempt& attempt = attempts_[track];
        if (attempt.state == Attempt::State::flying && now >= attempt.dispatch.due && !extend(attempt, now))
            return time_out(track, now);
        if (attempt.state == Attempt::State::unwanted) return part_with(track, now);
        if (attempt.state == Attempt::State::set_aside) {
            attempt.state = Attempt::State::none;
            return {Step::Kind::set_aside, track};
        }
    }
    if (progress_.stage == Stage::flying && now >= progress_.resume_at) consider_second_track(now);
    if (seeking() && advance(now)) return send(now);
    if (progress_.stage != Stage::ended) return {Step::Kind::wait};
    return progress_.answer ? Step{Step::Kind::relay, *progress_.answer} : Step{Step::Kind::refuse};
}

TimePoint Call::wake_at() const {
    TimePoint time = progress_.stage == Stage::ended ? never : progress_.resume_at;
    for (const Attempt& attempt : attempts_) {
        if (attempt.state == Attempt::State::flying) time = std::min(time, attempt.dispatch.due);
    }
    return time;
}

void Call::add_bytes(std::uint64_t bytes) {
    if (progress_.stage != Stage::queued && !progress_.in_lobby) waiter_.bytes += bytes;
}

void Call::excuse(Duration waited) {
    progress_.due += waited;
    progress_.first_sent += waited;
    if (progress_.stage == Stage::flying && progress_.resume_at != never) progress_.resume_at += waited;
    for (Attempt& attempt : attempts_) {
        if (attempt.state != Attempt::State::flying) continue;
        attempt.dispatch.due += waited;
        attempt.permit.hold_.excused += waited;
    }
}

bool Call::pass_lag(TimePoint now) {
    const double share = lane_.lag().share_to_shed(progress_.given, waiter_.tier);
    if (share == 0 || lane_.random().fraction() >= share) return true;
    stop(Refusal::overloaded, now);
    refused_.shortage = Shortage::cpu;
    return false;
}

// The route's rate limits are drawn on once a call, and its budgets' once an attempt.
bool Call::draw_tokens(bool for_attempt, TimePoint now) {
    const policy::RateLimiters& limiters = for_attempt ? route().attempt_rates() : route().call_rates();
    const Duration patience = flying() == nullptr ? last_start(now) - now : Duration::zero();
    enforce_lease(route(), now);
    const auto answer =
        policy::take_all(limiters, {waiter_.tenant, progress_.address, waiter_.background()}, patience, now);
    // Background work books no token that a live call may come to want, so it asks again.
    if (!answer.granted && (waiter_.background() || answer.ask_again) && answer.wait <= patience) {
        if (for_attempt) progress_.prepaid = false;
        progress_.owes_tokens = !for_attempt;
        pause(now + answer.wait, true);
        return true;
    }
    if (!answer.granted || !quota_ || answer.quota.remaining < quota_->remaining) quota_ = answer.quota;
    if (!answer.granted) return stop(Refusal::rate_limited, now, answer.wait);
    if (answer.wait > Duration::zero()) pause(now + answer.wait, true);
    return true;
}

bool Call::draw_owed_tokens(TimePoint now) {
    progress_.owes_tokens = false;
    return draw_tokens(false, now) && (progress_.stage != Stage::paused || sit_out_pause(now));
}

bool Call::pass_breaker(TimePoint now) {
    const TimePoint latest_end = progress_.due + (waiter_.background() ? progress_.given : Duration::zero());
    const policy::Passage passage = route().breaker()->admit(waiter_.tenant, latest_end, now, lane_.random());
    progress_.pass = passage.pass;
    if (passage.pass.kind == policy::BreakerPass::Kind::none)
        return stop(Refusal::breaker_open, now, passage.wait);
    // A closed breaker refuses nobody, so its ramp only borrows time that the call can spare.
    if (passage.wait > Duration::zero() && progress_.stage == Stage::ready) {
        pause(now + std::min(passage.wait, (last_start(now) - now) / 2), false);
    }
    return true;
}

bool Call::advance(TimePoint now) {
    if (progress_.stage == Stage::paused && !sit_out_pause(now)) return false;
    if (progress_.owes_tokens && !draw_owed_tokens(now)) return false;
    if (progress_.stage == Stage::queued && !hear_from_queue(now)) return false;
    if (now >= progress_.due) return stop(Refusal::deadline_exceeded, now);
    if (progress_.tried != 0 && !progress_.resendable) return stop(Refusal::upstream_failed, now);
    // Slots may have been granted under a share that ended while the process was frozen.
    if (enforce_lease(route(), now) && std::ranges::any_of(route().hard_limits(), &policy::Slots::overdrawn))
        return_slots();
    if (!progress_.seated && (!pass_backpressure(now) || !take_slots(now))) return false;
    return route().attempt_rates().empty() || charge_budgets(now);
}

void Call::pause(TimePoint until, bool takes_room) {
    progress_.stage = Stage::paused;
    progress_.resume_at = until;
    progress_.pause_takes_room = takes_room;
}

bool Call::sit_out_pause(TimePoint now) {
    if (now >= progress_.resume_at) {
        leave_lobby(now);
        progress_.stage = Stage::ready;
        return true;
    }
    if (!progress_.pause_takes_room || progress_.in_lobby) return false;
    if (!route().gate().lobby.enter(waiter_.bytes, route().upstream_settings().queue)) {
        return stop(Refusal::queue_full, now);
    }
    progress_.in_lobby = true;
    waiter_.since = now;
    return false;
}

bool Call::pass_backpressure(TimePoint now) {
    policy::Backpressure& backpressure = route().memory().backpressure;
    if (std::exchange(progress_.probes_backpressure, false) || !backpressure.holds(waiter_.tenant, now))
        return true;
    const TimePoint latest = last_start(now);
    const auto [until, probe] = backpressure.delay(latest, now);
    if (until <= now) return true;
    if (until > latest || flying() != nullptr) return stop(Refusal::overloaded, now, until - now);
    // All who wait for the end of the hold would otherwise arrive together.
    const double spread = probe ? 0 : to_seconds(std::min(until - now, latest - until)) / 2;
    progress_.probes_backpressure = probe;
    pause(until + from_seconds(lane_.random().between(0, spread)), true);
    return sit_out_pause(now);
}

bool Call::take_slots(TimePoint now) {
    policy::Admission& admission = route().admission();
    if (admission.try_take(route(), waiter_.tenant, lane_.actor())) return progress_.seated = true;

    lane_.visit(route());
    const std::optional<Duration>& max_wait = route().upstream_settings().queue.max_wait;
    waiter_.since = now;
    waiter_.give_up_at = std::min(last_start(now), max_wait ? now + *max_wait : never);
    waiter_.work = route().usual(now).mean;
    const Verdict verdict = admission.enter(waiter_, lane_.actor());
    if (verdict != Verdict::waiting) return obey(verdict, now);
    progress_.stage = Stage::queued;
    progress_.resume_at = waiter_.give_up_at;
    return false;
}

bool Call::hear_from_queue(TimePoint now) {
    if (waiter_.verdict == Verdict::waiting && now < waiter_.give_up_at) return false;
    progress_.stage = Stage::ready;
    progress_.queued += now - waiter_.since;
    if (!obey(route().admission().leave(waiter_), now)) return false;
    return now < progress_.due || stop(Refusal::overloaded, now);
}

bool Call::obey(Verdict verdict, TimePoint now) {
    if (verdict == Verdict::granted) return progress_.seated = true;
    return stop(verdict == Verdict::queue_full ? Refusal::queue_full : Refusal::overloaded, now);
}

// Only an attempt that has its slots is charged, and it does not keep them while it waits for its token.
bool Call::charge_budgets(TimePoint now) {
    if (std::exchange(progress_.prepaid, true)) return true;
    if (!draw_tokens(true, now)) return false;
    if (progress_.stage != Stage::paused) return true;
    return_slots();
    return sit_out_pause(now);
}

Step Call::send(TimePoint now) {
    policy::Station& station = lane_.visit(route());
    const policy::Roster& roster = station.endpoints(now);
    const auto* choice = progress_.tried == 0 ? station.warm.take(roster, lane_.random()) : nullptr;
    if (choice == nullptr) choice = roster.pick(progress_.tried, progress_.unreachable, lane_.random());
    if (choice == nullptr) {
        stop(Refusal::no_endpoints, now);
        return next(now);
    }
    policy::Instance& endpoint = **choice;
    endpoint.outstanding.fetch_add(1, std::memory_order_relaxed);

    const Track track = attempts_[0].state == Attempt::State::none ? 0 : 1;
    Attempt& attempt = attempts_[track];
    const bool second_track = flying() != nullptr;
    if (attempt.permit.endpoint_) attempt.permit.release();
    attempt.state = Attempt::State::flying;
    attempt.sent = false;
    attempt.permit.endpoint_ = *choice;
    attempt.permit.hold_ = new_hold(now);
    if (progress_.tried == 0 && waiter_.background()) progress_.due = now + progress_.given;
    const std::optional<Duration>& timeout = route().settings().attempt_timeout;
    attempt.dispatch = {.endpoint = &endpoint,
                        .due = std::min(progress_.due, timeout ? now + *timeout : never),
                        .number = progress_.seen + 1,
                        .fresh_connection = std::exchange(progress_.fresh_connection, false)};

    if (progress_.tried == 0) {
        progress_.first_sent = now;
        ++station.batch.first_attempts;
    }
    progress_.tried |= endpoint.bit();
    ++progress_.used;
    progress_.seated = false;
    progress_.stage = Stage::flying;
    progress_.resume_at = second_track ? never : first_look(roster.serving(), now);
    return {Step::Kind::send, track};
}

policy::Hold Call::new_hold(TimePoint now) const {
    return {.route = &route(),
            .lane = &lane_,
            .tenant = waiter_.tenant,
            .sent = now,
            .in_flight = route().gate().awaiting.held(),
            .tier = waiter_.tier,
            .awaiting = true};
}

// An attempt that starts later is unlikely to finish in time. With no estimate, a twentieth is kept for it.
TimePoint Call::last_start(TimePoint now) const {
    const bool starts_afresh = waiter_.background() && progress_.tried == 0;
    const Duration needed = starts_afresh ? Duration::zero() : route().usual(now).needed();
    return progress_.due - std::max(needed, progress_.given / 20);
}

bool Call::seeking() const {
    return progress_.stage != Stage::flying && progress_.stage != Stage::ended;
}

const Call::Attempt* Call::flying() const {
    const auto found = std::ranges::find(attempts_, Attempt::State::flying, &Attempt::state);
    return found == attempts_.end() ? nullptr : &*found;
}

}  // namespace stopbank
