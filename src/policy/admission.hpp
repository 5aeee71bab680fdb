#pragma once

// Hands out slots. An attempt needs one of each of its route's limits, and takes all of them or none, so a
// waiter holds nothing while it waits.
//
// Slots are taken and given back with atomics. The lock is needed only where a limit has waiters: then a
// newcomer may not overtake them, and whoever frees a slot grants it. Budgets tie upstreams together, so one
// lock guards all queues. It is taken before an inbox's, and lanes are woken after it is released.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "policy/fair_queue.hpp"
#include "policy/slots.hpp"

namespace stopbank::policy {

// An upstream's part of admission.
struct Gate {
    alignas(64) Slots awaiting;  // until the head of the reply, under the adaptive limit
    Slots held;                  // until the last byte, under the hard max
    std::uint64_t salt = 0;      // tells its tenants from another upstream's

    alignas(64) FairQueue queue;
    Lobby lobby;
    std::atomic<std::uint64_t> shed = 0;
    std::atomic<bool> limit_may_leap = false;  // the adaptive limit is only a precaution so far
};

class Admission {
public:
    // Who acts, and when. Its own inbox needs no waking.
    struct Actor {
        const Inbox* inbox = nullptr;
        TimePoint now;
    };

    // Never overtakes a waiter.
    [[nodiscard]] bool try_take(const RouteState& route, TenantId tenant, const Actor& actor);
    // Takes slots, joins the queue or is refused. After `waiting`, the verdict comes by the waiter's inbox.
    [[nodiscard]] Waiter::Verdict enter(Waiter& waiter, const Actor& actor);
    // Must follow `waiting`. Returns the verdict, which may have come meanwhile; `granted` slots are the
    // caller's.
    [[nodiscard]] Waiter::Verdict leave(Waiter& waiter);

    // The head of the reply has come.
    void stop_awaiting(Gate& gate, const Actor& actor);
    void give_back(const Hold& hold, const Actor& actor);

    // After a limit has risen or gone.
    void serve_all(const Actor& actor);
    void set_bounds(Gate& gate, const QueueSettings& bounds);
    void describe(const Gate& gate, UpstreamStatus& status, TimePoint now);

private:
    class Session;

    [[nodiscard]] std::atomic<std::uint32_t>& held_by(const Gate& gate, TenantId tenant) {
        return tenant_slots_[(tenant ^ gate.salt) % tenant_slots_.size()];
    }
    [[nodiscard]] bool take(const RouteState& route, TenantId tenant);

    std::mutex mutex_;
    std::vector<Gate*> busy_;  // those with waiters, in order of their first
    ClassShare shared_class_share_;
    // Slots held, by upstream and tenant. Two that share a counter, one pair in 16,384, share their turns.
    alignas(64) std::array<std::atomic<std::uint32_t>, 16'384> tenant_slots_{};
};

}  // namespace stopbank::policy
