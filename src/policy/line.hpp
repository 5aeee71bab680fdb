#pragma once

// The waiters of one upstream and class that need the same slots, so that if the next cannot go, none can.
// Guarded by the admission lock.
//
// Each tenant's waiters form a flow. The next to go is from the flow that holds the fewest slots for its
// weight, and among equals from the one that has had the least slot time: the first rule reacts at once,
// and the second stays fair when there are fewer slots than tenants. Waiters go in order of arrival until
// the line is standing; then the newest, which still have time to be useful, go first. A flow that is still
// buried after a whole deadline of flood is cut short, so that its refusals come early.

#include <cstdint>
#include <unordered_map>

#include "policy/indexed_heap.hpp"
#include "policy/waiter_list.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::policy {

class Line;

// Exists only while it has waiters, so tenant names cost no memory beyond the queue's own bound.
struct Flow {
    Line* line = nullptr;
    double weight = 1;
    WaiterList waiters;
    std::uint32_t count = 0;
    std::uint64_t bytes = 0;

    double rank = 0;        // whole slots held per unit of weight
    double served = 0;      // seconds of slot time per unit of weight, on its class's clock
    std::int64_t turn = 0;  // among flows that are otherwise equal
    double size = 0;        // its part of the queue's room, per unit of weight
    TimePoint short_until = TimePoint::min();
    double size_when_cut =
        0;  // its size while it is short, or another tenant's burst would pass for the flood
    std::size_t next_place = 0;
    std::size_t size_place = 0;
};

class Line {
public:
    // `clock` is the slot time of the flow that the class served last; a new flow starts there.
    Line(const void* key, Tier tier, double& clock, const QueueSettings& bounds)
        : key_(key), tier_(tier), clock_(clock), bounds_(bounds) {}

    [[nodiscard]] bool is(const void* key, Tier tier) const { return key == key_ && tier == tier_; }
    [[nodiscard]] Tier tier() const { return tier_; }
    [[nodiscard]] bool empty() const { return count_ == 0; }
    [[nodiscard]] const std::unordered_map<TenantId, Flow>& flows() const { return flows_; }

    void push(Waiter& waiter, std::uint32_t held, TimePoint now);
    void erase(Waiter& waiter);
    // Erases a waiter that has taken its slots; its tenant now holds `held`.
    void serve(Waiter& waiter, std::uint32_t held);
    void on_release(TenantId tenant, std::uint32_t held, Duration slot_time);

    // These three need a line that is not empty.
    [[nodiscard]] Waiter& next(TimePoint now) const;
    [[nodiscard]] Flow& largest() const { return by_size_.top(); }
    // A waiter that will not be served in time, and is best refused now; or null.
    [[nodiscard]] Waiter* doomed(Waiter& newcomer, double slots, TimePoint now);

    [[nodiscard]] static bool goes_before(const Flow& one, const Flow& other);
    [[nodiscard]] static bool is_larger(const Flow& one, const Flow& other);
    // Has waited for so long that the queue is no mere burst.
    [[nodiscard]] bool is_stale(const Waiter& waiter, TimePoint now) const;

private:
    [[nodiscard]] Duration staleness(const Waiter& waiter) const;
    [[nodiscard]] bool is_standing(const Flow& flow, TimePoint now) const;
    [[nodiscard]] bool standing(TimePoint now) const;
    [[nodiscard]] bool out_of_reach(const Waiter& waiter, double slots, TimePoint now) const;
    [[nodiscard]] Waiter* excess(Flow& flow, double slots, TimePoint now);
    void resize(Flow& flow) const;
    void note_arrival(const Waiter& waiter, TimePoint now);

    const void* key_;
    Tier tier_;
    double& clock_;
    const QueueSettings& bounds_;
    std::unordered_map<TenantId, Flow> flows_;
    IndexedHeap<Flow, &Flow::next_place, goes_before> by_turn_;
    IndexedHeap<Flow, &Flow::size_place, is_larger> by_size_;
    std::uint32_t count_ = 0;
    double work_s_ = 0;
    std::int64_t turns_ = 0;

    // Whether arrivals have outrun grants in every period since `rising_since_`.
    std::int64_t arrivals_ = 0;
    std::int64_t grants_ = 0;
    TimePoint period_ends_ = TimePoint::min();
    TimePoint rising_since_ = never;
    bool flooded_ = false;  // in the last period, by far
};

}  // namespace stopbank::policy
