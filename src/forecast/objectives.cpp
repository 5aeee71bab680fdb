#include "forecast/objectives.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "config/scalars.hpp"
#include "forecast/terms.hpp"
#include "forecast/words.hpp"

namespace stopbank::forecast {
namespace {

using config::Mapping;
namespace parse = config::parse;

std::vector<std::size_t> streams_that(const plan::Scenario& scenario, const auto& matches) {
    std::vector<std::size_t> found;
    for (std::size_t index = 0; index < scenario.streams.size(); ++index) {
        if (matches(scenario.streams[index])) found.push_back(index);
    }
    return found;
}

// The streams and the span that an objective is about, in its wording too.
Objective read_scope(const Mapping& mapping, const config::Config& config, const plan::Scenario& scenario) {
    std::optional<std::string> route;
    std::optional<std::string> tenant;
    mapping.read("route", route, [&](const auto& text) { return find_route(config, text)->policy.name; });
    mapping.read("tenant", tenant, parse::line);
    Objective scope{.span = read_span(mapping, scenario.length, false)};
    scope.streams = streams_that(scenario, [&](const plan::Stream& stream) {
        return stream.route == route.value_or(stream.route) &&
               stream.tenant == tenant.value_or(stream.tenant);
    });
    // A stream whose route is faulty might have matched.
    const bool sound = !std::ranges::contains(scenario.streams, "", &plan::Stream::route);
    if (scope.streams.empty() && !scenario.streams.empty() && sound)
        mapping.conflict({"tenant", "route"},
                         "matches nothing under traffic; check the route and the tenant");
    if (tenant) scope.wording += " from " + *tenant;
    if (route) scope.wording += " to " + *route;
    if (mapping.has("at") || mapping.has("for")) {
        scope.wording += fmt::format(" between {} and {}", time_text(scope.span.from),
                                     time_text(std::min(scope.span.until, scenario.length)));
    }
    return scope;
}

void demand(Objective objective, Study& study) {
    for (const std::size_t stream : objective.streams)
        study.objectives_by_stream[stream].push_back(study.objectives.size());
    study.objectives.push_back(std::move(objective));
}

// Its wording so far is that of its scope.
void demand_useful(Objective objective, Study& study) {
    objective.wording =
        fmt::format("{:.6g}% of requests{} are useful{}", 100 * objective.share, objective.wording,
                    objective.within ? " within " + time_text(*objective.within) : "");
    demand(std::move(objective), study);
}

// Those of the configuration, which are about replies and not about jobs.
void adopt_objectives(const config::Config& config, Study& study) {
    for (const config::Route& route : config.routes) {
        if (!route.objective) continue;
        const auto streams = streams_that(study.scenario, [&](const plan::Stream& stream) {
            return stream.route == route.policy.name && !stream.job;
        });
        if (streams.empty()) continue;
        demand_useful({.wording = " to " + route.policy.name,
                       .streams = streams,
                       .share = route.objective->useful,
                       .within = route.objective->within},
                      study);
    }
}

void read_objective(const Mapping& mapping, const config::Config& config, Study& study) {
    Objective useful = read_scope(mapping, config, study.scenario);
    Objective quick = useful;
    mapping.read("useful", useful.share, parse::Percentage{0, 100});
    mapping.read("within", useful.within, parse::timeout);
    mapping.read("p99", quick.within, parse::timeout);
    if (mapping.has("useful")) {
        demand_useful(std::move(useful), study);
    } else if (mapping.has("within") || !mapping.has("p99")) {
        mapping.conflict({"useful", "p99"}, "states no share; add one, as in useful: 99%");
    }
    if (!quick.within) return;
    quick.share = 0.99;
    quick.of_useful = true;
    quick.wording =
        fmt::format("99% of useful requests{} take at most {}", quick.wording, time_text(*quick.within));
    demand(std::move(quick), study);
}

}  // namespace

void read_objectives(const Mapping& top, const config::Config& config, Study& study) {
    study.objectives_by_stream.resize(study.scenario.streams.size());
    for (const config::Value& item : any_items(top, "objectives"))
        read_objective(Mapping(item), config, study);
    if (!top.has("objectives")) adopt_objectives(config, study);
}

}  // namespace stopbank::forecast
