#pragma once

// What the simulator takes from a configuration, and what it leaves out.

#include <string>
#include <vector>

#include "config/config.hpp"
#include "forecast/outline.hpp"
#include "plan/scenario.hpp"

namespace stopbank::forecast {

// With only the routes, upstreams and tenants that the scenario uses.
PolicySettings settings_for(const config::Config& config, const plan::Scenario& scenario);

// Leaves one replica, counted from 0, an even share of each `scope: fleet` limit: where leases settle when
// traffic is spread evenly.
void take_fleet_share(PolicySettings& settings, std::uint32_t replica, std::uint32_t replicas);

// A plain proxy. It keeps the deadlines and the choice of endpoints, and passes on each request once, at
// once.
PolicySettings without_protection(const PolicySettings& settings);

// A sentence for each feature of the file that a simulation leaves out or simplifies.
std::vector<std::string> not_modelled(const Outline& outline);

}  // namespace stopbank::forecast
