#pragma once

// Durable jobs in a simulation. The gateway's own code decides what a backlog accepts, how many jobs are in
// hand, and what follows an attempt. The store is a queue for each tenant, and takes no time.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "forecast/study.hpp"
#include "plan/simulate.hpp"

namespace stopbank::forecast {

// Of one route.
struct BacklogFigures {
    std::string route;
    std::int64_t accepted = 0;
    std::int64_t most_jobs = 0;
    std::int64_t most_bytes = 0;
    Duration longest_wait{};      // until a job was first sent
    std::int64_t unfinished = 0;  // expired, or still there when the run ended
    std::vector<double> by_step;  // jobs waiting
};

// Gives the run a depot, which reports to its witness and fills `figures`.
void add_depot(plan::RunOptions& options, const config::Config& config, const Study& study,
               std::vector<BacklogFigures>& figures);

}  // namespace stopbank::forecast
