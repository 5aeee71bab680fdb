#pragma once

#include <vector>

#include "plan/report.hpp"
#include "plan/scenario.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::plan {

// What each tenant got, beside its due. Step by step, a service's worker time goes to the higher class
// first, and within a class it is shared max-min fairly by weight. The ideal ignores deadlines and limits.
std::vector<Share> fair_shares(const PolicySettings& settings, const Scenario& scenario,
                               const std::vector<Moment>& timeline);

}  // namespace stopbank::plan
