#pragma once

// When no gateway has a route any more, its queued jobs go to the route that would now accept their requests,
// provided that it leads to the same upstream. The others wait.

#include "gateway/generation.hpp"
#include "store/jobs.hpp"

namespace stopbank::jobs {

// Null unless the request has a route, and that route has `jobs`.
const gateway::ServedRoute* route_for_job(const gateway::Generation& generation, const http::Head& request);

using StrayPlaces = std::map<std::string, store::LinePlace>;  // by route: how far its line has been searched

// Tells the store which routes this process has, and takes in some jobs of those that nobody has.
// Says whether more may be waiting to be taken in.
bool adopt_strays(store::Transaction& work, const gateway::Generation& generation,
                  std::span<const store::RouteSurvey> surveys, StrayPlaces& places);

}  // namespace stopbank::jobs
