#include "admin/scope.hpp"

namespace stopbank::admin {
namespace {

Source source_of(const gateway::ServedRoute& route) {
    const auto on = std::ranges::find_if(route.switches, [](const auto& one) { return one.flag->load(); });
    if (on == route.switches.end()) return {route.stats.get(), &route, route.leg};
    return {route.stats.get(), &route, on->detour.service != nullptr ? on->detour : route.leg, on->rule};
}

}  // namespace

std::vector<Source> sources_in(const gateway::Generation& generation, const Scope& scope) {
    std::vector<Source> sources;
    if (scope.kind == Scope::Kind::all) sources.push_back({&generation.unrouted()});
    for (const gateway::ServedRoute& route : generation.routes()) {
        const Source source = source_of(route);
        const std::string& name = scope.kind == Scope::Kind::route ? route.config->policy.name
                                                                   : source.leg.service->config->policy.name;
        if (scope.kind == Scope::Kind::all || name == scope.name) sources.push_back(source);
    }
    return sources;
}

bool exists(const gateway::Generation& generation, const Scope& scope) {
    const auto named = [&](const auto& one) { return one.config->policy.name == scope.name; };
    if (scope.kind == Scope::Kind::upstream) return std::ranges::any_of(generation.services(), named);
    return scope.kind == Scope::Kind::all || std::ranges::any_of(generation.routes(), named);
}

}  // namespace stopbank::admin
