#pragma once

// What endpoint health knows of one endpoint.

#include <cstdint>

#include "stopbank/time.hpp"

namespace stopbank::policy {

// Moving averages over an endpoint's attempts. They add up, so that the peers' are the pool's less its own.
struct Signs {
    double failing_now = 0;     // the share of failures, over a handful of attempts
    double failing_lately = 0;  // the same, over a hundred or so
    double slowness = 0;        // the logarithm of latency over the usual latency of the route

    void add(const Signs& other, double times) {
        failing_now += other.failing_now * times;
        failing_lately += other.failing_lately * times;
        slowness += other.slowness * times;
    }
};

struct Vitals {
    enum class Check : std::uint8_t { pending, healthy, unhealthy };
    enum class Phase : std::uint8_t {
        up,
        warming,    // new: its ration grows with time
        returning,  // back from trouble: its ration grows with each success
        ejected,
    };

    static constexpr double least_ration = 0.1;

    [[nodiscard]] bool usable() const { return check == Check::healthy; }
    [[nodiscard]] bool serving() const { return usable() && phase != Phase::ejected; }

    std::uint32_t weight = 1;
    Check check = Check::pending;
    Phase phase = Phase::up;
    TimePoint listed_at;
    TimePoint since;  // the last ejection or start; attempts sent before it say nothing new
    TimePoint return_at;
    double warmth = 1;
    bool on_probation = false;     // back from an ejection and not yet proven: one failure ejects it again
    std::uint32_t successes = 0;   // while returning
    std::uint32_t stragglers = 0;  // outstanding when it returned

    Signs signs;
    double suspicion = 0;  // the log-odds that it fails more than its peers
    TimePoint suspected_at;
    std::uint32_t timed_replies = 0;
    std::uint32_t relapses = 0;
    std::uint64_t ejections = 0;
};

}  // namespace stopbank::policy
