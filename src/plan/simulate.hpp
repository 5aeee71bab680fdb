#pragma once

// Runs the gateway's own policy code against a scenario, in virtual time. A seed repeats a run exactly, and
// offers the same requests at the same times whatever the settings.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "plan/depot.hpp"
#include "plan/report.hpp"
#include "plan/scenario.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::plan {

// What became of one request.
struct Ending {
    std::size_t stream = 0;
    Duration arrived{};
    std::optional<Duration> useful_after;
};

struct RunOptions {
    std::uint64_t seed = 1;
    // Replaces the adaptive limit with an oracle. It is told at each moment which instances are up, and
    // allows this many attempts for each of their workers.
    std::optional<double> oracle_slots_per_worker;
    // Hears of every request but the depot's. The report then keeps no latencies.
    std::function<void(const Ending&)> witness;
    // Changes the settings of one replica, counted from 0.
    std::function<void(PolicySettings&, std::uint32_t replica)> adapt;
    std::function<std::unique_ptr<Depot>(const Depot::Site&)> open_depot;
};

// Throws std::invalid_argument when a stream names no route, or its route's upstream has no service.
Report simulate(const PolicySettings& settings, const Scenario& scenario, const RunOptions& options = {});

// The better share of the ideal that the oracle reaches with 1 and with 1.25 slots a worker.
double oracle_share(const PolicySettings& settings, const Scenario& scenario, std::uint64_t seed);

}  // namespace stopbank::plan
