#pragma once

// What a process does as its heap nears its allowance. The marks are shares of the room that was left when it
// began to serve. The last fifth is never planned for: it covers the allocator's waste, and the overshoot of
// each thread.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "stopbank/time.hpp"

namespace stopbank::policy {

// Which connections to close: the largest first, until so much is free.
struct Relief {
    std::int64_t bytes = 0;
    std::size_t least_held = 0;
    TimePoint unmoved_since = never;  // only what has waited for its caller since then counts
};

class MemoryBudget {
public:
    MemoryBudget() = default;
    MemoryBudget(std::int64_t allowance, std::int64_t at_rest)
        : at_rest_(at_rest), room_(std::max(allowance - at_rest, least_room)) {}

    // Above this, new requests are refused, and callers that have stalled lose what they hold.
    [[nodiscard]] std::int64_t short_above() const { return mark(55); }
    // Above this, no connection is accepted, and the largest go even if they are moving.
    [[nodiscard]] std::int64_t exhausted_above() const { return mark(70); }
    // For all cached replies together, so that they alone never cause a refusal.
    [[nodiscard]] std::int64_t for_caches() const { return mark(25) - at_rest_; }

    // Each step frees more than its excess, so that it is not needed again at once.
    [[nodiscard]] Relief relief(std::int64_t used, TimePoint now) const {
        if (used > mark(80)) return {.bytes = used - mark(75), .least_held = 1};
        if (used > exhausted_above()) return {.bytes = used - mark(65), .least_held = large_holding};
        if (used > short_above()) return {used - mark(45), 1, now - stalled_after};
        return {};
    }

private:
    // A few hundred ordinary requests, which are served however little seems to be left.
    static constexpr std::int64_t least_room = std::int64_t{8} << 20U;
    // More than an ordinary request, with its cookies and a small body.
    static constexpr std::size_t large_holding = std::size_t{16} << 10U;
    // Longer than a round trip with a retransmission.
    static constexpr Duration stalled_after = std::chrono::seconds(1);

    [[nodiscard]] std::int64_t mark(int percent) const { return at_rest_ + room_ / 100 * percent; }

    std::int64_t at_rest_ = 0;
    std::int64_t room_ = std::numeric_limits<std::int64_t>::max();
};

}  // namespace stopbank::policy
