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
    void deposit(std::uint64_t first_attempts, TimePoint now);
    [[nodiscard]] bool withdraw(const RetrySettings& settings, TimePoint now);
    [[nodiscard]] std::uint64_t denied() const { return denied_; }

private:
    // Short enough that calm traffic cannot bank a storm: at 20%, one second's worth.
    static constexpr Duration window = std::chrono::seconds(5);

    SlidingCounts<std::uint64_t> first_attempts_{window};
    SlidingCounts<std::uint64_t> retries_{window};
    std::uint64_t denied_ = 0;
};

}  // namespace stopbank::policy
