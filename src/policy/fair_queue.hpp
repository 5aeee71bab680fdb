#pragma once

// One upstream's waiters, in lines, and the bounds on them. Guarded by the admission lock, but for the
// atomics. A route with a bulkhead or budgets of its own has its own lines, so that it holds up nobody else.

#include <array>
#include <atomic>
#include <cstdint>
#include <list>

#include "policy/class_share.hpp"
#include "policy/line.hpp"
#include "stopbank/status.hpp"

namespace stopbank::policy {

class FairQueue {
public:
    void set_bounds(const QueueSettings& bounds) { bounds_ = bounds; }

    // May leave the queue over its bounds: see `surplus`.
    void push(Waiter& waiter, std::uint32_t held, TimePoint now);
    void erase(Waiter& waiter);
    void serve(Waiter& waiter, std::uint32_t held);
    void on_release(const RouteState& route, Tier tier, TenantId tenant, std::uint32_t held,
                    Duration slot_time);

    // The waiter that must go for the queue to keep its bounds after `newcomer` has joined; or null.
    [[nodiscard]] Waiter* surplus(Waiter& newcomer, TimePoint now) const;

    [[nodiscard]] std::list<Line>& lines() { return lines_; }
    [[nodiscard]] const std::list<Line>& lines() const { return lines_; }
    [[nodiscard]] ClassShare& class_share() { return class_share_; }
    [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
    [[nodiscard]] std::uint32_t count() const { return count_; }

private:
    void uncount(const Waiter& waiter);

    QueueSettings bounds_;
    std::list<Line> lines_;
    std::array<double, class_count> clocks_{};
    ClassShare class_share_;
    std::array<int, class_count> passed_over_{};  // grants to other classes since its own last
    std::uint64_t bytes_ = 0;
    std::atomic<std::uint32_t> count_ = 0;
};

// Calls that wait for a time rather than for a slot. They have the queue's bounds again, apart from it, so
// that a rate limit cannot crowd out other routes. Any thread may call.
class Lobby {
public:
    [[nodiscard]] bool enter(std::uint64_t bytes, const QueueSettings& bounds) {
        const std::uint64_t all_bytes = bytes_ += bytes;
        if (++count_ <= bounds.max_requests && all_bytes <= bounds.max_bytes) return true;
        leave(bytes);
        return false;
    }

    void leave(std::uint64_t bytes) {
        --count_;
        bytes_ -= bytes;
    }

    [[nodiscard]] std::uint32_t count() const { return count_; }
    [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

private:
    std::atomic<std::uint32_t> count_ = 0;
    std::atomic<std::uint64_t> bytes_ = 0;
};

}  // namespace stopbank::policy
