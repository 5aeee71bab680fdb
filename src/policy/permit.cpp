// A permit holds one slot of each of its route's limits, and counts towards its endpoint's outstanding
// attempts. It stops awaiting, and so frees its adaptive slot, exactly once; at the latest when it is
// destroyed.

#include <algorithm>
#include <utility>

#include "policy/lane_state.hpp"
#include "stopbank/call.hpp"

namespace stopbank {
namespace {

using policy::AttemptSample;
using policy::Finding;

Finding finding_for(const Reply& reply) {
    if (reply.status == 503) return Finding::pushed_back;
    if (reply.status == 429) return Finding::throttled;
    return reply.status >= 500 ? Finding::failed : Finding::answered;
}

AttemptSample::End end_for(Finding finding) {
    switch (finding) {
        case Finding::answered: return AttemptSample::End::answered;
        case Finding::pushed_back:
        case Finding::throttled: return AttemptSample::End::pushed_back;
        case Finding::failed:
        case Finding::unreachable:
        case Finding::mishap: return AttemptSample::End::failed;
        case Finding::nothing:
        case Finding::silent: break;
    }
    return AttemptSample::End::unanswered;
}

}  // namespace

Permit& Permit::operator=(Permit&& other) noexcept {
    if (this == &other) return *this;
    if (endpoint_) release();
    endpoint_ = std::move(other.endpoint_);
    hold_ = other.hold_;
    return *this;
}

policy::Sample& Permit::report(Finding finding, bool stops_awaiting, TimePoint now) {
    const policy::RouteState& route = *hold_.route;
    const AttemptSample attempt{.sent = hold_.sent,
                                .latency = std::max(elapsed(now), Duration::zero()),
                                .allowed = route.settings().deadline,
                                .in_flight = hold_.in_flight,
                                .route = route.id(),
                                .tenant = static_cast<std::uint32_t>(hold_.tenant),
                                .end = end_for(finding)};
    policy::Batch& batch = hold_.lane->visit(route).batch;
    const bool late = clouded(now);
    batch.clouded += late ? 1 : 0;
    return batch.samples.emplace_back(policy::Sample{attempt, endpoint_.get(), &route.memory().latency,
                                                     finding, stops_awaiting, !hold_.streaming && !late,
                                                     !hold_.verdict_follows});
}

void Permit::stop_awaiting(Finding finding, TimePoint now) {
    hold_.lane->set_time(now);
    const bool awaiting = std::exchange(hold_.awaiting, false);
    report(finding, awaiting, now);
    if (awaiting) hold_.route->admission().stop_awaiting(hold_.route->gate(), hold_.lane->actor());
}

void Permit::on_late_reply(const Reply& reply, TimePoint now) {
    if (!endpoint_ || std::exchange(hold_.answered, true)) return;
    hold_.route->memory().backpressure.on_reply(reply, hold_.tenant, hold_.sent, now);
    hold_.verdict_follows = reply.verdict_follows;
    policy::Station& station = hold_.lane->visit(*hold_.route);
    if (reply.status < 400 && policy::WarmEndpoints::worth_keeping(*station.roster))
        station.warm.add(*endpoint_);
    stop_awaiting(finding_for(reply), now);
}

void Permit::on_verdict(const Reply& reply, TimePoint now) {
    if (!endpoint_ || !std::exchange(hold_.verdict_follows, false)) return;
    const policy::RouteState& route = *hold_.route;
    hold_.lane->set_time(now);
    report(finding_for(reply), false, now).timed = false;
    if (hold_.pass.kind == policy::BreakerPass::Kind::none) return;
    route.breaker()->report(hold_.pass, hold_.tenant,
                            {.failed = policy::listed(route.breaker_rules().on.statuses, reply.status),
                             .slow = hold_.slow,
                             .tried = endpoint_->bit(),
                             .endpoints = route.upstream()->usable_endpoints()},
                            now, hold_.lane->random());
}

bool Permit::overdue(TimePoint now) const {
    return !hold_.streaming && hold_.route->usual(now).is_far_beyond(elapsed(now)) && !clouded(now);
}

bool Permit::clouded(TimePoint now) const {
    return hold_.lane->lag().clouds(hold_.sent, elapsed(now));
}

void Permit::abandon(policy::Parting parting, TimePoint now) {
    const policy::RouteState& route = *hold_.route;
    const Finding silence = parting.sent ? Finding::silent : Finding::unreachable;
    const Finding finding = parting.blamed ? silence : Finding::nothing;
    const Duration linger = route.upstream_settings().linger;
    const bool must_listen =
        parting.sent && (parting.write || std::ranges::any_of(route.hard_limits(), &policy::Slots::capped));
    if (must_listen) hold_.linger_until = now + linger;

    // Most servers work on, so under an adaptive limit the attempt still counts; but a hung endpoint must
    // not keep the others from its slots.
    const bool answering = endpoint_->answered_since(hold_.sent);
    const bool hung = endpoint_->ejected || (!answering && (parting.overtaken || must_listen));
    if (!parting.sent || hung || !hold_.awaiting || !route.gate().awaiting.capped())
        return stop_awaiting(finding, now);
    if (!must_listen) {
        hold_.linger_until = now + std::min(linger, answering ? 4 * route.settings().deadline : elapsed(now));
    }
    // Ejecting an endpoint that is only late in an overload would make the others later still.
    report(answering ? Finding::nothing : finding, false, now);
}

void Permit::release() {
    const policy::Admission::Actor actor = hold_.lane->actor();
    if (hold_.awaiting) report(Finding::nothing, true, actor.now);
    release_endpoint();
    hold_.route->admission().give_back(hold_, actor);
}

void Permit::release_endpoint() {
    endpoint_->outstanding.fetch_sub(1, std::memory_order_relaxed);
    hold_.lane->keep(std::exchange(endpoint_, nullptr));
}

}  // namespace stopbank
