#pragma once

// Runs the gateway's own policy code against a scenario, in virtual time. A seed repeats a run exactly, and
// offers the same requests at the same times whatever the settings.

#include <cstdint>
#include <optional>

#include "plan/report.hpp"
#include "plan/scenario.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::plan {

struct RunOptions {
    std::uint64_t seed = 1;
    // Replaces the adaptive limit with an oracle. It is told at each moment which instances are up, and
    // allows this many attempts for each of their workers.
    std::optional<double> oracle_slots_per_worker;
};

// Throws std::invalid_argument when a stream names no route, or its route's upstream has no service.
Report simulate(const PolicySettings& settings, const Scenario& scenario, const RunOptions& options = {});

// The better share of the ideal that the oracle reaches with 1 and with 1.25 slots a worker.
double oracle_share(const PolicySettings& settings, const Scenario& scenario, std::uint64_t seed);

}  // namespace stopbank::plan
