#pragma once

// The endpoints that have just answered one lane, the latest first.
//
// Among thousands of endpoints most are idle, and any idle one is as good a choice as another. One that has
// just answered has an open connection and its state in the cache, so the lane takes it again, for a short
// run. Runs end at random, which keeps each endpoint's share of the traffic what it would have been.

#include <cstdint>
#include <vector>

#include "policy/balancer.hpp"

namespace stopbank::policy {

class WarmEndpoints {
public:
    // With fewer, a busy lane keeps them all warm anyway.
    static bool worth_keeping(const Roster& roster) { return roster.serving() > 256; }

    void add(const Instance& endpoint) {
        if (positions_.size() == most_kept) positions_.clear();
        positions_.push_back(endpoint.position);
    }

    // Null leaves the choice to the roster.
    Roster::Choice take(const Roster& roster, Random& random) {
        if (positions_.empty()) return nullptr;
        const std::uint32_t position = positions_.back();
        positions_.pop_back();
        return random.below(mean_run) != 0 ? roster.idle_at(position) : nullptr;
    }

private:
    // A cold endpoint costs about as much again as the request, so the cold ones add about 1%.
    static constexpr std::uint32_t mean_run = 100;
    static constexpr std::size_t most_kept = 4096;

    std::vector<std::uint32_t> positions_;
};

}  // namespace stopbank::policy
