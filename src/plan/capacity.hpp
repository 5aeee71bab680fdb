#pragma once

// Capacity arithmetic. Rates are per second. Results keep 12 significant digits, so that the error of binary
// fractions neither shows nor tips a comparison.

#include <cstdint>
#include <optional>

#include "stopbank/settings.hpp"
#include "stopbank/time.hpp"

namespace stopbank::plan {

double tidy(double number);

// A queue that starts empty and is served in order, with arrivals and service as steady flows.
struct Burst {
    double arrivals = 0;
    double service = 1;  // above zero
    Duration length{};
    double after = 0;  // the arrivals once it is over

    [[nodiscard]] double backlog() const;
    [[nodiscard]] double tail_wait_s() const;
    // From the end of the burst. Absent: never.
    [[nodiscard]] std::optional<double> drain_s() const;
    [[nodiscard]] bool starts_all_within(Duration objective) const;
};

// The longest queue whose last item starts in time.
double safe_backlog(double service, Duration wait);

// The chance that a Poisson arrival finds every slot busy. `load`, the mean number busy, is below `slots`.
double erlang_c(std::uint32_t slots, double load);

// Each replica has its own slots and its own queue, and gets an even share of the arrivals at random.
struct Pool {
    double arrivals = 0;
    Duration latency{};
    std::uint32_t slots = 1;
    std::uint32_t replicas = 1;

    struct Waiting {
        double chance = 0;
        double mean_s = 0;  // over all calls, as is the next
        double p99_s = 0;
    };

    [[nodiscard]] double occupancy() const;
    [[nodiscard]] double all_slots() const { return static_cast<double>(slots) * replicas; }
    // Absent when the queue grows without bound.
    [[nodiscard]] std::optional<Waiting> waiting() const;
};

// What reaches the last of several layers, each of which makes this many attempts for one that it gets.
double amplification(double attempts, std::uint32_t layers);

// Never negative.
Duration time_left(Duration total, Duration spent);

// The sum of the average waits before the first `retries` retries.
Duration mean_backoffs(const RetrySettings& retry, std::uint32_t retries);

}  // namespace stopbank::plan
