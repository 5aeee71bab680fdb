#include <deque>
#include <unordered_map>

#include <fmt/core.h>

#include "config/addresses.hpp"
#include "config/paths.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// More can go in further routes, or under a wildcard.
constexpr std::size_t most_hosts = 1000;

std::string route_path(std::string_view written) {
    const std::string path = parse::path_pattern(written);
    return path.empty() ? "/" : path;
}

std::string method(std::string_view written) {
    if (!is_word(trim(written), "-_")) {
        throw BadValue("is not a method; write a list, as in [GET, HEAD], or leave out the key to match any");
    }
    return upper(trim(written));
}

std::string stripped_prefix(std::string_view written, const std::string& path) {
    if (const auto whole = parse::switch_word(written)) return *whole && path != "/" ? path : "";
    std::string prefix = parse::path_pattern(written);
    if (!path.empty() && !(path + "/").starts_with(prefix + "/")) {
        throw BadValue(
            "is not how the route's path starts; write its leading segments, or true for all of it");
    }
    return prefix;
}

// One host is enough to make it unique, and keeps it short enough for a metric label.
std::string default_name(const Route& route) {
    std::string methods;
    for (const std::string& verb : route.methods) methods += verb + ",";
    if (!methods.empty()) methods.back() = ' ';
    return methods + (route.hosts.empty() ? "" : route.hosts.front()) + route.path;
}

// As Mapping::read_list does, but that compares each item with every other.
void read_hosts(const Mapping& mapping, std::vector<std::string>& hosts) {
    const auto list = mapping.get("host");
    if (!list) return;
    std::set<std::string> seen;
    for (const Value& item : list->some_items(most_hosts)) {
        const auto host = item.as(parse::host_pattern);
        if (host && seen.insert(*host).second) hosts.push_back(*host);
    }
}

void read_match(const Mapping& mapping, Route& route) {
    mapping.require("path", route.path, route_path, "/accounts");
    read_hosts(mapping, route.hosts);
    mapping.read_list("methods", route.methods, method, short_list);
    route.policy.name = default_name(route);
    mapping.read("name", route.policy.name, parse::line);
}

void read_timing(const Mapping& mapping, RouteSettings& policy) {
    mapping.read("deadline", policy.deadline, parse::timeout);
    mapping.read("reserve", policy.reserve, parse::duration);
    mapping.read("attempt_timeout", policy.attempt_timeout, parse::timeout);
    if (policy.reserve >= policy.deadline) {
        mapping.conflict({"reserve", "deadline"},
                         "takes the whole deadline, so the upstream would get no time; make it shorter");
    }
}

void read_policy(const Mapping& mapping, const Declared& declared, RouteSettings& policy) {
    Resilience resilience;
    if (const auto upstream = mapping.require("upstream", "NAME")) {
        if (const auto name = declared.upstreams.named_by(*upstream)) {
            policy.upstream = *name;
            resilience = declared.resilience.at(*name);
        }
    }
    read_timing(mapping, policy);
    mapping.read("class", policy.priority,
                 parse::one_of<Priority>({{"critical", Priority::critical},
                                          {"interactive", Priority::interactive},
                                          {"bulk", Priority::bulk}}));
    if (const auto limit = mapping.get("concurrency"))
        policy.max_concurrency = read_max_concurrency(Mapping(*limit), policy.concurrency_scope);
    policy.rate_limits = read_rate_limits(mapping);
    policy.budgets = read_budget_names(mapping, declared);
    resilience.overlay(mapping);
    resilience.apply_to(policy);
    mapping.read("idempotent", policy.idempotent, parse::boolean);
    mapping.read("upstream_deduplicates", policy.upstream_deduplicates, parse::boolean);
}

void read_forwarding(const Mapping& mapping, Route& route) {
    mapping.read("strip_prefix", route.strip_prefix,
                 [&](const auto& text) { return stripped_prefix(text, route.path); });
    mapping.read("add_prefix", route.add_prefix, parse::path_prefix);
    mapping.read("max_body", route.max_body_bytes, parse::Size{});
    mapping.read("idle_timeout", route.idle_timeout, parse::timeout);
    mapping.read("streaming", route.streaming, parse::boolean);
    if (const auto edits = mapping.get("request_headers")) {
        route.request_headers = read_header_edits(*edits, Direction::request);
    }
    if (const auto edits = mapping.get("response_headers")) {
        route.response_headers = read_header_edits(*edits, Direction::response);
    }
}

Objective read_objective(const Mapping& mapping, Duration deadline) {
    Objective objective{.within = deadline};
    // At 100% there would be no budget to burn.
    mapping.require("useful", objective.useful, parse::Percentage{1, 99.9999}, "99.9%");
    mapping.read("within", objective.within, parse::timeout);
    return objective;
}

// Finds routes that nothing would choose between. One that names a host or a method may overlap one that does
// not, because the more specific wins.
class Claims {
public:
    void add(const Route& route, const Mapping& mapping, std::uint32_t line) {
        if (const auto rival = claim_requests(route, line)) {
            mapping.conflict(
                {"path", "host", "methods"},
                fmt::format("matches the same requests as the route on line {}; merge them, or tell "
                            "them apart by path, host or methods",
                            *rival));
        } else {
            add_name(route, mapping, line);
        }
    }

    void add_name(const Route& route, const Mapping& mapping, std::uint32_t line) {
        if (const auto [first, is_new] = names_.emplace(route.policy.name, line); !is_new) {
            mapping.conflict(
                {"name", "path", "host", "methods"},
                fmt::format("the route on line {} has the same name; choose another", first->second));
        }
    }

private:
    struct Claim {
        std::vector<std::string> methods;  // one empty name stands for any
        std::uint32_t line;
    };

    // The line of a route that already has some of them.
    std::optional<std::uint32_t> claim_requests(const Route& route, std::uint32_t line) {
        const std::vector<std::string> any{""};
        const Claim& claim = claims_.emplace_back(Claim{route.methods.empty() ? any : route.methods, line});
        auto& by_host = by_path_[parse::decoded_segments(route.path)];
        for (const std::string& host : route.hosts.empty() ? any : route.hosts) {
            std::vector<const Claim*>& rivals = by_host[host];
            for (const Claim* rival : rivals) {
                if (std::ranges::find_first_of(rival->methods, claim.methods) != rival->methods.end())
                    return rival->line;
            }
            rivals.push_back(&claim);
        }
        return std::nullopt;
    }

    std::deque<Claim> claims_;
    std::unordered_map<std::string, std::map<std::string, std::vector<const Claim*>>> by_path_;
    std::unordered_map<std::string, std::uint32_t> names_;
};

}  // namespace

std::vector<Route> read_routes(const Value& list, const Declared& declared, const Limits& limits) {
    std::vector<Route> routes;
    Claims claims;
    for (const Value& item : list.some_items()) {
        const Mapping mapping(item);
        Route& route = routes.emplace_back();
        read_match(mapping, route);
        if (!route.path.empty() && !mapping.doubts({"host", "methods"})) {
            claims.add(route, mapping, item.line());
        }
        read_policy(mapping, declared, route.policy);
        read_forwarding(mapping, route);
        read_fallback(mapping, route);
        if (const auto objective = mapping.get("objective")) {
            route.objective = read_objective(Mapping(*objective), route.policy.deadline);
        }
        read_flag_rules(mapping, declared, route);
        read_durability(mapping, declared, route);
        read_auth(mapping, declared, route);
        if (route.auth) claims.add_name(*route.auth->route, mapping, item.line());
        read_buffer(mapping, limits, route);
    }
    return routes;
}

}  // namespace stopbank::config
