#pragma once

// The endpoints that have just answered one lane, the latest first.
//
// Among thousands of endpoints most are idle, and any idle one is as good a choice as another. One that has
// just answered has an open connection and its state in the cache, so a busy lane takes it again, for a short
// run. Runs end at random, which keeps each endpoint's share of the traffic what it would have been.

#include <cstdint>
#include <vector>

#include "policy/balancer.hpp"

namespace stopbank::policy {

class WarmEndpoints {
public:
    // With fewer, a busy lane keeps them all warm anyway.
    static bool worth_keeping(const Roster& roster) { return roster.serving() > 256; }

    void add(const Instance& endpoint, TimePoint now) {
        if (entries_.size() == most_kept) entries_.clear();
        entries_.push_back({endpoint.position, now});
    }

    // Null leaves the choice to the roster.
    Roster::Choice take(const Roster& roster, TimePoint now, Random& random) {
        if (entries_.empty()) return nullptr;
        const Entry entry = entries_.back();
        entries_.pop_back();
        if (now - entry.answered_at > warm_for) entries_.clear();
        const bool goes_on = now - entry.answered_at <= warm_for && random.below(mean_run) != 0;
        return goes_on ? roster.idle_at(entry.position) : nullptr;
    }

private:
    struct Entry {
        std::uint32_t position = 0;
        TimePoint answered_at;
    };

    // A cold endpoint costs about as much again as the request, so this is 2% or so.
    static constexpr std::uint32_t mean_run = 64;
    // Slower traffic has CPU to spare, and is spread request by request.
    static constexpr Duration warm_for = std::chrono::milliseconds(20);
    static constexpr std::size_t most_kept = 4096;

    std::vector<Entry> entries_;
};

}  // namespace stopbank::policy
