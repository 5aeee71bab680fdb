#include "policy/admission.hpp"

#include <algorithm>
#include <tuple>

#include "policy/inbox.hpp"
#include "policy/route_state.hpp"

namespace stopbank::policy {
namespace {

using Verdict = Waiter::Verdict;

constexpr std::size_t top_tenant_count = 10;

bool any_contended(std::span<Slots* const> limits) {
    return std::ranges::any_of(limits, &Slots::contended);
}

// How many attempts may run at once, on the hopeful side so that only the hopeless are refused early:
// latencies are estimates, and an adaptive limit may be about to rise.
double hoped_for_slots(const RouteState& route) {
    const Gate& gate = route.gate();
    double slots = gate.limit_may_leap ? Slots::unlimited : 2.0 * gate.awaiting.ceiling();
    for (const Slots* limit : route.hard_limits()) slots = std::min(slots, 1.2 * limit->ceiling());
    return std::max(slots, 1.0);
}

// Slot time is comparable only within one upstream.
bool goes_before(const Waiter& one, const Waiter& other) {
    const bool same_clock = &one.route->gate() == &other.route->gate();
    return std::tuple(one.flow->rank, same_clock ? one.flow->served : 0, one.since) <
           std::tuple(other.flow->rank, same_clock ? other.flow->served : 0, other.since);
}

}  // namespace

// One holding of the lock.
class Admission::Session {
public:
    Session(Admission& admission, const Actor& actor)
        : admission_(admission), actor_(actor), lock_(admission.mutex_) {}
    Session(const Session&) = delete;
    ~Session() {
        lock_.unlock();
        for (const auto& inbox : to_wake_) inbox->wake();
    }

    // Grants what it can to those who may want a slot of `route`'s limits.
    void serve_rivals_of(const RouteState& route) {
        if (any_contended(route.shared_limits())) return serve(nullptr);
        serve(&route.gate());
    }

    // Null is every gate.
    void serve(Gate* only) {
        while (Waiter* waiter = choose(only)) {
            const RouteState& route = *waiter->route;
            if (waiter->give_up_at < actor_.now) {
                refuse(*waiter, Verdict::overloaded);
            } else if (admission_.take(route, waiter->tenant)) {
                route.gate().queue.serve(*waiter, admission_.held_by(route.gate(), waiter->tenant));
                unregister(*waiter);
                post(*waiter, Verdict::granted);
            }
        }
    }

    Verdict enter(Waiter& waiter) {
        const RouteState& route = *waiter.route;
        Gate& gate = route.gate();
        serve_rivals_of(route);
        for (Slots* limit : route.limits()) limit->add_waiter();
        if (admission_.take(route, waiter.tenant)) {
            for (Slots* limit : route.limits()) limit->remove_waiter();
            return Verdict::granted;
        }

        waiter.verdict = Verdict::waiting;
        if (gate.queue.count() == 0) admission_.busy_.push_back(&gate);
        gate.queue.push(waiter, admission_.held_by(gate, waiter.tenant), actor_.now);
        if (waiter.give_up_at <= actor_.now) return turn_away(waiter, Verdict::overloaded);
        const double slots = hoped_for_slots(route);
        while (Waiter* doomed = waiter.flow->line->doomed(waiter, slots, actor_.now)) {
            if (doomed == &waiter) return turn_away(waiter, Verdict::overloaded);
            refuse(*doomed, Verdict::overloaded);
        }
        while (Waiter* surplus = gate.queue.surplus(waiter, actor_.now)) {
            if (surplus == &waiter) return turn_away(waiter, Verdict::queue_full);
            refuse(*surplus, Verdict::queue_full);
        }
        return Verdict::waiting;
    }

    Verdict turn_away(Waiter& waiter, Verdict verdict) {
        Gate& gate = waiter.route->gate();
        gate.shed.fetch_add(1, std::memory_order_relaxed);
        for (Slots* limit : waiter.route->hard_limits()) {
            if (!limit->has_room()) limit->note_refusal();
        }
        gate.queue.erase(waiter);
        unregister(waiter);
        return verdict;
    }

private:
    Waiter* choose(Gate* only) {
        ClassShare::Nominees nominees{};
        bool any = false;
        for (Gate* gate : only != nullptr ? std::span(&only, 1) : std::span(admission_.busy_)) {
            if (!gate->awaiting.has_room() || !gate->held.has_room()) continue;
            for (const Line& line : gate->queue.lines()) {
                if (line.empty()) continue;
                Waiter& next = line.next(actor_.now);
                if (!std::ranges::all_of(next.route->shared_limits(), &Slots::has_room)) continue;
                Waiter*& nominee = nominees[line.tier()];
                if (nominee == nullptr || goes_before(next, *nominee)) nominee = &next;
                any = true;
            }
        }
        if (!any) return nullptr;
        return (only != nullptr ? only->queue.class_share() : admission_.shared_class_share_)
            .choose(nominees);
    }

    void unregister(const Waiter& waiter) {
        for (Slots* limit : waiter.route->limits()) limit->remove_waiter();
        if (Gate& gate = waiter.route->gate(); gate.queue.count() == 0) std::erase(admission_.busy_, &gate);
    }

    void refuse(Waiter& waiter, Verdict verdict) { post(waiter, turn_away(waiter, verdict)); }

    // The waiter may be gone as soon as it is posted.
    void post(Waiter& waiter, Verdict verdict) {
        std::shared_ptr<Inbox> other =
            waiter.inbox == actor_.inbox ? nullptr : waiter.inbox->shared_from_this();
        if (waiter.inbox->post(waiter, verdict) && other) to_wake_.push_back(std::move(other));
    }

    Admission& admission_;
    Actor actor_;
    std::unique_lock<std::mutex> lock_;
    std::vector<std::shared_ptr<Inbox>> to_wake_;
};

bool Admission::take(const RouteState& route, TenantId tenant) {
    const std::span<Slots* const> limits = route.limits();
    for (std::size_t taken = 0; taken < limits.size(); ++taken) {
        if (limits[taken]->try_take()) continue;
        while (taken-- > 0) limits[taken]->give_back();
        return false;
    }
    held_by(route.gate(), tenant).fetch_add(1, std::memory_order_relaxed);
    return true;
}

bool Admission::try_take(const RouteState& route, TenantId tenant, const Actor& actor) {
    for (const Slots* limit : route.limits()) {
        if (limit->contended() || !limit->has_room()) return false;
    }
    if (take(route, tenant)) return true;
    // The slots that it held for a moment may have turned someone else into a waiter.
    Session(*this, actor).serve_rivals_of(route);
    return false;
}

Verdict Admission::enter(Waiter& waiter, const Actor& actor) {
    return Session(*this, actor).enter(waiter);
}

Verdict Admission::leave(Waiter& waiter) {
    if (waiter.verdict == Verdict::waiting) {
        Session session(*this, {});
        if (waiter.verdict == Verdict::waiting) return session.turn_away(waiter, Verdict::overloaded);
    }
    waiter.inbox->withdraw(waiter);
    return waiter.verdict;
}

void Admission::stop_awaiting(Gate& gate, const Actor& actor) {
    gate.awaiting.give_back();
    if (gate.awaiting.contended()) Session(*this, actor).serve(&gate);
}

void Admission::give_back(const Hold& hold, const Actor& actor) {
    const RouteState& route = *hold.route;
    std::atomic<std::uint32_t>& held = held_by(route.gate(), hold.tenant);
    held.fetch_sub(1, std::memory_order_relaxed);
    for (Slots* limit : hold.awaiting ? route.limits() : route.hard_limits()) limit->give_back();
    if (!any_contended(route.limits())) return;

    Session session(*this, actor);
    // A stream that ran for hours is not held against its tenant for hours more.
    const Duration slot_time = std::clamp(actor.now - hold.sent, Duration::zero(), route.settings().deadline);
    route.gate().queue.on_release(route, hold.tier, hold.tenant, held, slot_time);
    session.serve_rivals_of(route);
}

void Admission::serve_all(const Actor& actor) {
    Session(*this, actor).serve(nullptr);
}

void Admission::set_bounds(Gate& gate, const QueueSettings& bounds) {
    const std::lock_guard lock(mutex_);
    gate.queue.set_bounds(bounds);
}

void Admission::describe(const Gate& gate, UpstreamStatus& status, TimePoint now) {
    status.slots = gate.held.held();
    status.max = gate.held.max();
    status.awaiting_reply = gate.awaiting.held();
    status.limit = gate.awaiting.max();

    const std::lock_guard lock(mutex_);
    status.queued = gate.queue.count() + gate.lobby.count();
    status.queued_bytes = gate.queue.bytes() + gate.lobby.bytes();
    std::vector<const Flow*> flows;
    for (const Line& line : gate.queue.lines()) {
        for (const auto& [tenant, flow] : line.flows()) {
            status.oldest_wait = std::max(status.oldest_wait, now - flow.waiters.oldest->since);
            flows.push_back(&flow);
        }
    }
    const auto top = flows.begin() + static_cast<std::ptrdiff_t>(std::min(flows.size(), top_tenant_count));
    std::ranges::partial_sort(flows, top, [](const Flow* one, const Flow* other) {
        return std::tie(other->count, one->waiters.oldest->tenant) <
               std::tie(one->count, other->waiters.oldest->tenant);
    });
    for (const Flow* flow : std::span(flows.begin(), top)) {
        const Waiter& waiter = *flow->waiters.oldest;
        const auto listed = std::ranges::find(status.top_tenants, waiter.tenant_name, &TenantStatus::name);
        if (listed != status.top_tenants.end()) {
            listed->queued += flow->count;
        } else {
            status.top_tenants.push_back(
                {std::string(waiter.tenant_name), held_by(gate, waiter.tenant), flow->count});
        }
    }
}

}  // namespace stopbank::policy
