#pragma once

// The part of the gateway that someone is looking at.

#include <string>
#include <vector>

#include "gateway/generation.hpp"

namespace stopbank::admin {

struct Scope {
    enum class Kind : std::uint8_t { all, upstream, route };
    Kind kind = Kind::all;
    std::string name;

    auto operator<=>(const Scope&) const = default;
};

// One source of counts: a route, or else the requests that matched none.
struct Source {
    const gateway::RouteStats* stats = nullptr;
    const gateway::ServedRoute* route = nullptr;
    gateway::Leg leg;                        // where the route's requests go now, as the flags stand
    const config::FlagRule* rule = nullptr;  // the one that applies now
};

std::vector<Source> sources_in(const gateway::Generation& generation, const Scope& scope);
bool exists(const gateway::Generation& generation, const Scope& scope);

}  // namespace stopbank::admin
