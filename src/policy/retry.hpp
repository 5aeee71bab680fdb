#pragma once

// When to retry, and whether the upstream can afford it.

#include <cstdint>

#include "policy/sliding_counts.hpp"
#include "stopbank/random.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::policy {

// The pause before the next attempt, after `failed` of them (at least 1).
Duration backoff(const RetrySettings& settings, std::uint32_t failed, Random& random);

// Holds retries, hedges and reissues to a share of an upstream's recent first attempts. Not thread-safe.
class RetryBudget {
public:
    // Short enough that calm traffic cannot bank a storm: at 20%, one second's worth.
    static constexpr Duration window = std::chrono::seconds(5);

    void deposit(std::uint64_t first_attempts, TimePoint now);
    [[nodiscard]] bool withdraw(const RetrySettings& settings, TimePoint now);
    [[nodiscard]] std::uint64_t denied() const { return denied_; }

    // In a fleet: this process's part of `min_per_second`, and the retries in the window that needed it.
    void share_reserve(double part) { reserve_part_ = part; }
    [[nodiscard]] std::uint64_t drawn_from_reserve(TimePoint now);

private:
    SlidingCounts<std::uint64_t> first_attempts_{window};
    SlidingCounts<std::uint64_t> retries_{window};
    SlidingCounts<std::uint64_t> from_reserve_{window};
    double reserve_part_ = 1;
    std::uint64_t denied_ = 0;
};

}  // namespace stopbank::policy
