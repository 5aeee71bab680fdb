#include "rig.hpp"

#include <algorithm>
#include <utility>

namespace stopbank::test {

Caller::Caller(Rig& rig, Ask asked)
    : ask(std::move(asked)), call(rig.lane_, *this), began(rig.now), rig_(rig) {}

void Caller::on_call_ready() {
    while (outcome.empty()) {
        const auto [kind, track] = call.next(rig_.now);
        Permit permit;
        if (kind == Step::Kind::abandon || kind == Step::Kind::set_aside || kind == Step::Kind::relay) {
            permit = call.take_permit(track);
        }
        switch (kind) {
            case Step::Kind::wait: ASSERT_GT(call.wake_at(), rig_.now); return;
            case Step::Kind::send: send(track); break;
            case Step::Kind::set_aside: kept_status_ = replies_[track].status; break;
            case Step::Kind::relay:
                if (replies_[track].verdict_follows) body = std::move(permit);
                finish(std::to_string(replies_[track].status));
                break;
            case Step::Kind::refuse:
                finish(call.refused().reply_stands ? std::to_string(kept_status_)
                                                   : std::string(name(call.refused().reason)));
                break;
            case Step::Kind::abandon:
                if (permit.linger_until() > rig_.now)
                    rig_.lingerers_.push_back({std::move(permit), pending_[track]});
                pending_[track].reset();
                break;
        }
    }
}

void Caller::hang_up() {
    call.cancel(rig_.now);
    on_call_ready();
    EXPECT_NE(outcome, "");
    rig_.lane_.run(rig_.now);
}

void Caller::send(Track track) {
    const Dispatch& dispatch = call.dispatch(track);
    sent.push_back({dispatch.endpoint->spec().address, rig_.now, dispatch});
    const Act act = rig_.service(*this, sent.back().address);
    if (act.failure != Failure::connect && act.failure != Failure::local) call.on_sent(track);
    pending_[track] = {rig_.now + act.after, act};
}

void Caller::finish(std::string result) {
    outcome = std::move(result);
    ended = rig_.now;
}

TimePoint Caller::next_event() const {
    TimePoint time = call.wake_at();
    for (const auto& pending : pending_) time = std::min(time, pending ? pending->at : never);
    return time;
}

void Caller::fire() {
    for (Track track = 0; track < max_tracks; ++track) {
        if (!pending_[track] || pending_[track]->at > rig_.now) continue;
        const Act act = std::exchange(pending_[track], std::nullopt)->act;
        replies_[track] = act.reply;
        if (act.failure) {
            call.on_failure(track, *act.failure, rig_.now);
        } else {
            call.on_reply(track, act.reply, rig_.now);
        }
    }
    on_call_ready();
}

TimePoint Rig::Lingerer::next_event() const {
    return std::min(permit.linger_until(), pending ? pending->at : never);
}

Rig::Rig() {
    settings.upstreams.push_back({.name = "service", .adaptive = false});
    add_route("main");
}

// Whatever a test did, nothing may stay held once its calls and permits are gone.
Rig::~Rig() {
    callers_.clear();
    lingerers_.clear();
    if (!policy) return;
    for (std::size_t index = 0; index < settings.upstreams.size(); ++index) {
        const UpstreamStatus left = status(index);
        EXPECT_EQ(left.queued_bytes + left.slots + left.awaiting_reply + left.queued, 0U);
        for (const EndpointStatus& each : left.endpoints) EXPECT_EQ(each.outstanding, 0U);
    }
    for (std::size_t index = 0; index < settings.routes.size(); ++index) {
        EXPECT_EQ(policy->route(index).status(now).slots, 0U);
    }
    for (const BudgetStatus& budget : policy->budgets()) EXPECT_EQ(budget.slots, 0U);
}

RouteSettings& Rig::add_route(const std::string& name) {
    return settings.routes.emplace_back(RouteSettings{.name = name, .upstream = "service", .deadline = 1s});
}

void Rig::always(const Act& act) {
    service = [act](auto&&...) { return act; };
}

void Rig::at_first(const Act& first) {
    service = [first](const Caller& caller, auto&) { return caller.sent.size() == 1 ? first : Act{}; };
}

void Rig::only(const std::string& address, const Act& act, Duration latency) {
    service = [=](auto&, const std::string& picked) {
        return picked == address ? act : answer(200, latency);
    };
}

void Rig::start(int endpoints) {
    policy = std::make_shared<Policy>(settings, now);
    std::vector<EndpointSpec> specs;
    for (int index = 0; index < endpoints; ++index) {
        specs.push_back(
            {index < 26 ? std::string(1, static_cast<char>('a' + index)) : std::to_string(index)});
    }
    for (std::size_t index = 0; index < settings.upstreams.size(); ++index) {
        policy->upstream(index)->set_endpoints(specs, now);
    }
}

void Rig::reload() {
    old_policies_.push_back(policy);
    policy = std::make_shared<Policy>(settings, now, policy.get());
    lane_.run(now);
}

Caller& Rig::call(Ask ask) {
    Caller& caller = callers_.emplace_back(*this, std::move(ask));
    const Ask& asked = caller.ask;
    const CallRequest request{.tenant = asked.tenant,
                              .address = asked.address,
                              .timeout = asked.timeout,
                              .safe = asked.safe,
                              .has_idempotency_key = asked.has_idempotency_key,
                              .already_retried = asked.already_retried,
                              .bytes = asked.bytes,
                              .background = asked.background};
    if (caller.call.begin(policy->route(asked.route), request, now)) {
        active_.push_back(&caller);
        caller.on_call_ready();
    } else {
        caller.finish(std::string(name(caller.call.refused().reason)));
    }
    lane_.run(now);
    return caller;
}

Caller& Rig::complete(Ask ask) {
    Caller& caller = call(std::move(ask));
    while (caller.outcome.empty() && step(now + 24h)) {
    }
    return caller;
}

Callers Rig::traffic(int count, Duration interval, const Ask& ask) {
    Callers callers;
    for (int made = 0; made < count; ++made) {
        callers.push_back(&call(ask));
        if (interval > 0s) run_for(interval);
    }
    return callers;
}

void Rig::run_for(Duration duration) {
    const TimePoint until = now + duration;
    while (step(until)) {
    }
    now = until;
}

bool Rig::step(TimePoint until) {
    active_.remove_if([](const Caller* caller) { return !caller->outcome.empty(); });
    Caller* caller = nullptr;
    TimePoint time = never;
    for (Caller* each : active_) {
        if (const TimePoint at = each->next_event(); at < time) std::tie(caller, time) = std::pair(each, at);
    }
    const auto lingerer = std::ranges::min_element(lingerers_, {}, &Lingerer::next_event);
    if (lingerer != lingerers_.end() && lingerer->next_event() < time) {
        caller = nullptr;
        time = lingerer->next_event();
    }
    if (time > until) return false;

    now = std::max(now, time);
    lane_.run(now);
    if (caller != nullptr) {
        caller->fire();
    } else {
        const auto& pending = lingerer->pending;
        if (pending && pending->at <= now && !pending->act.failure)
            lingerer->permit.on_late_reply(pending->act.reply, now);
        lingerers_.erase(lingerer);
    }
    lane_.run(now);
    return true;
}

int count(const Callers& callers, const std::string& outcome) {
    return static_cast<int>(std::ranges::count(callers, outcome, &Caller::outcome));
}

int sent_to(const Callers& callers, const std::string& address) {
    std::ptrdiff_t total = 0;
    for (const Caller* caller : callers) total += std::ranges::count(caller->sent, address, &Sent::address);
    return static_cast<int>(total);
}

int attempts(const Callers& callers) {
    std::size_t total = 0;
    for (const Caller* caller : callers) total += caller->sent.size();
    return static_cast<int>(total);
}

Duration slowest(const Callers& callers, const std::string& outcome) {
    Duration longest{};
    for (const Caller* caller : callers) {
        if (caller->outcome == outcome) longest = std::max(longest, caller->took());
    }
    return longest;
}

}  // namespace stopbank::test
