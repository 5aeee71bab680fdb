#include "jobs/strays.hpp"

#include "jobs/stored_request.hpp"

namespace stopbank::jobs {

const gateway::ServedRoute* route_for_job(const gateway::Generation& generation, const http::Head& request) {
    const gateway::Router::Match match = generation.router().find(request);
    if (match.kind != gateway::Router::Match::Kind::found) return nullptr;
    const gateway::ServedRoute& route = generation.routes()[match.route];
    return route.config->jobs ? &route : nullptr;
}

bool adopt_strays(store::Transaction& work, const gateway::Generation& generation,
                  std::span<const store::RouteSurvey> surveys, StrayPlaces& places) {
    store::RouteNames own;
    for (const config::Route& route : generation.config().routes) {
        if (route.jobs) own.insert(route.policy.name);
    }
    declare_lines(work, work.process, own);

    const auto rerouting = [&](const store::StrayJob& job) -> const std::string* {
        const StoredRequest request = unpack_request(job.request);
        // What comes after the host shows that it was not cut off.
        if (request.head.fields.empty()) return nullptr;
        const gateway::ServedRoute* route = route_for_job(generation, request.head);
        if (route == nullptr || (route->config->auth && !job.authenticated)) return nullptr;
        const bool fits = job.upstream.empty() || job.upstream == route->config->policy.upstream;
        return fits ? &route->config->policy.name : nullptr;
    };
    bool more = false;
    for (const store::RouteSurvey& survey : surveys) {
        if (own.empty() || !survey.oldest || own.contains(survey.route) || has_line(work, survey.route))
            continue;
        more |= reroute_jobs(work, survey.route, places[survey.route], rerouting);
    }
    return more;
}

}  // namespace stopbank::jobs
