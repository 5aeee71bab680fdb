#pragma once

// When to ask again. Time and randomness are arguments.

#include <algorithm>
#include <optional>

#include "stopbank/random.hpp"
#include "stopbank/time.hpp"

namespace stopbank::discovery {

// Waits that double while failures last, each cut by up to half so that replicas do not return together.
class Backoff {
public:
    static constexpr Duration first = std::chrono::milliseconds(250);
    static constexpr Duration longest = std::chrono::seconds(10);

    Duration next(Random& random) {
        const Duration wait = from_seconds(to_seconds(ceiling_) * random.between(0.5, 1));
        ceiling_ = std::min(ceiling_ * 2, longest);
        return wait;
    }
    void reset() { ceiling_ = first; }

private:
    Duration ceiling_ = first;
};

// A token bucket for requests that follow one another. A lone change is fetched at once; under churn, none
// waits longer than `interval`, which leaves half of the second in which a change must be in force.
class Pacer {
public:
    static constexpr Duration interval = std::chrono::milliseconds(500);
    static constexpr int burst = 4;

    // Takes a token, and says when it may be spent.
    TimePoint reserve(TimePoint now) {
        full_at_ = std::max(full_at_, now) + interval;
        return std::max(now, full_at_ - burst * interval);
    }

private:
    TimePoint full_at_;
};

// The waits of something that is polled.
class Polling {
public:
    static constexpr Duration usual = std::chrono::seconds(5);
    // A TTL of 0 must not make a busy loop, nor a long one hide a move: Docker's DNS gives ten minutes to
    // an address that changes when its container restarts.
    static constexpr Duration shortest_ttl = std::chrono::seconds(1);
    static constexpr Duration longest_ttl = std::chrono::seconds(10);

    explicit Polling(std::optional<Duration> refresh) : refresh_(refresh) {}

    static Duration period_of(std::optional<Duration> ttl) {
        return std::clamp(ttl.value_or(usual), shortest_ttl, longest_ttl);
    }

    Duration after_answer(std::optional<Duration> ttl, Random& random) {
        backoff_.reset();
        const Duration period = refresh_.value_or(period_of(ttl));
        return from_seconds(to_seconds(period) * random.between(0.9, 1));
    }
    // Also for a name with no records, which is most often a service that is about to start.
    Duration after_failure(Random& random) {
        return std::min(backoff_.next(random), refresh_.value_or(usual));
    }

private:
    std::optional<Duration> refresh_;
    Backoff backoff_;
};

}  // namespace stopbank::discovery
