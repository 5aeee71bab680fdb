#pragma once

// The knee is the number of attempts in flight that just keeps the service busy. Below it, latency is flat
// and throughput rises with the attempts; above it, throughput is flat and latency rises. So it lies at the
// best throughput times the least stretch, once there is a measurement on either side.

#include <vector>

#include "policy/limit/baseline.hpp"

namespace stopbank::policy {

struct Measurement {
    double in_flight = 0;
    double stretch = 0;
    double doubt = 1;  // the factor by which the stretch may be off

    [[nodiscard]] double throughput() const { return in_flight / stretch; }
    [[nodiscard]] double sure_throughput() const { return throughput() / doubt; }
    [[nodiscard]] double sure_stretch() const { return stretch * doubt; }
};

struct Knee {
    double throughput = 0;
    double stretch = 0;
    bool floor_known = false;  // fewer attempts would be no quicker
    bool floor_seen = false;   // by experiment, rather than from the baseline
    // The fewest attempts at which it was full; zero if it never was.
    double full_at = 0;
    // The range measured.
    double fewest = 0;
    double most = 0;

    [[nodiscard]] double in_flight() const { return throughput * stretch; }
};

// Needs a measurement.
Knee estimate_knee(const std::vector<Measurement>& measurements, const Baseline& baseline);

}  // namespace stopbank::policy
