#include "forecast/model.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

namespace stopbank::forecast {
namespace {

using Key = Outline::Key;

struct Omission {
    std::string_view path;  // "*" is each entry of a mapping, and "[]" each item of a list
    std::string_view instead;
};

constexpr auto omissions = std::to_array<Omission>({
    {"listen.[].tls", "handshakes take no time"},
    {"fleet", "each replica has an even share of each shared limit, and no lease is ever lost"},
    {"limits", "callers' connections are not counted"},
    {"upstreams.*.discovery", "no registry is asked; the scenario's instances are known at once"},
    {"upstreams.*.endpoints.[].weight", "all instances weigh the same"},
    {"upstreams.*.health_check", "a bad instance is found only by its replies"},
    {"upstreams.*.connect_timeout", "a connection opens or is refused at once"},
    {"upstreams.*.tls", "handshakes take no time"},
    {"routes.[].auth", "every request is let in, and the check takes no time"},
    {"routes.[].buffer", "bodies take no time"},
    {"routes.[].max_body", "no body is refused"},
    {"routes.[].fallback", "a request that would get one counts as refused, unanswered or failed"},
    {"routes.[].idempotency", "every write is new, so none is replayed"},
    {"routes.[].jobs", "the store takes no time, urgency is ignored, and a reply after the deadline is lost"},
    {"routes.[].when_flag", "every flag is off"},
});

void find_all(const Key& key, std::string_view path, std::vector<Key>& found) {
    if (!key) return;
    if (path.empty()) return found.push_back(key);
    const std::string_view first = path.substr(0, path.find('.'));
    path.remove_prefix(std::min(path.size(), first.size() + 1));
    if (first != "*" && first != "[]") return find_all(key[first], path, found);
    for (const Key& child : first == "*" ? key.entries() : key.items()) find_all(child, path, found);
}

}  // namespace

PolicySettings settings_for(const config::Config& config, const plan::Scenario& scenario) {
    PolicySettings settings{.budgets = config.budgets};
    for (const plan::Stream& stream : scenario.streams) {
        const auto weight = config.tenant_weights.find(stream.tenant);
        if (weight != config.tenant_weights.end()) settings.tenant_weights.insert(*weight);
    }
    for (const config::Upstream& upstream : config.upstreams) {
        if (std::ranges::contains(scenario.services, upstream.policy.name, &plan::Service::upstream))
            settings.upstreams.push_back(upstream.policy);
    }
    for (const config::Route& route : config.routes) {
        if (std::ranges::contains(scenario.streams, route.policy.name, &plan::Stream::route))
            settings.routes.push_back(route.policy);
    }
    return settings;
}

void take_fleet_share(PolicySettings& settings, std::uint32_t replica, std::uint32_t replicas) {
    const auto part = [&](std::uint32_t total) {
        return std::max(total / replicas + (replica < total % replicas ? 1 : 0), 1U);
    };
    const auto share_slots = [&](auto& owner) {
        if (owner.concurrency_scope == Scope::fleet && owner.max_concurrency)
            owner.max_concurrency = part(*owner.max_concurrency);
    };
    const auto share_both = [&](auto& owner) {
        share_slots(owner);
        for (RateLimitSettings& limit : owner.rate_limits) {
            if (limit.scope != Scope::fleet) continue;
            limit.count /= replicas;
            if (limit.burst) limit.burst = part(*limit.burst);
        }
    };
    std::ranges::for_each(settings.upstreams, share_slots);
    std::ranges::for_each(settings.budgets, share_both);
    std::ranges::for_each(settings.routes, share_both);
}

PolicySettings without_protection(const PolicySettings& settings) {
    PolicySettings plain{.tenant_weights = settings.tenant_weights};
    for (const UpstreamSettings& upstream : settings.upstreams) {
        plain.upstreams.push_back({.name = upstream.name, .adaptive = false, .linger = {}, .slow_start = {}});
    }
    for (const RouteSettings& route : settings.routes) {
        plain.routes.push_back({.name = route.name,
                                .upstream = route.upstream,
                                .deadline = route.deadline,
                                .priority = route.priority,
                                .retry = {.attempts = 1},
                                .breaker = NoBreaker{}});
    }
    return plain;
}

std::vector<std::string> not_modelled(const Outline& outline) {
    std::vector<std::string> sentences;
    for (const auto& [path, instead] : omissions) {
        std::vector<Key> found;
        find_all(outline.top(), path, found);
        if (found.empty()) continue;
        const std::string others = found.size() > 1 ? fmt::format(" and {} more", found.size() - 1) : "";
        sentences.push_back(fmt::format("{}{}: {}.", found.front().path, others, instead));
    }
    return sentences;
}

}  // namespace stopbank::forecast
