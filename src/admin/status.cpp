#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "admin/fleet_pages.hpp"
#include "admin/lately.hpp"
#include "admin/pages.hpp"
#include "admin/records.hpp"
#include "gateway/json_text.hpp"

namespace stopbank::admin {
namespace {

namespace json = boost::json;
using gateway::RouteCounts;

json::object describe(const gateway::Service& service, const DiscoveryView& discovery, TimePoint now) {
    const UpstreamStatus status = service.policy->status(now);
    const char* connect_failure = service.stats->last_connect_failure();
    json::array endpoints;
    for (const EndpointStatus& endpoint : status.endpoints) {
        endpoints.push_back({{"address", endpoint.spec.address},
                             {"state", endpoint_state_names[std::to_underlying(endpoint.state)]},
                             {"outstanding", endpoint.outstanding},
                             {"weight", endpoint.spec.weight},
                             {"ejections", endpoint.ejections}});
    }
    json::array tenants;
    for (const TenantStatus& tenant : status.top_tenants) {
        tenants.push_back(
            {{"name", gateway::as_utf8(tenant.name)}, {"slots", tenant.slots}, {"queued", tenant.queued}});
    }
    const Load load = Load::of(status);
    json::object object{
        {"in_flight", load.in_flight},
        {"ceiling", or_null(load.limit)},
        {"slots", status.slots},
        {"awaiting_reply", status.awaiting_reply},
        {"limit", or_null(status.limit)},
        {"max", or_null(status.max)},
        {"queue",
         {{"depth", status.queued},
          {"bytes", status.queued_bytes},
          {"oldest_seconds", to_seconds(status.oldest_wait)}}},
        {"streams", service.streams->load()},
        {"retries_denied", status.retries_denied},
        {"last_connect_error", connect_failure == nullptr ? json::value() : json::value(connect_failure)},
        {"discovery",
         {{"listed", discovery.listed},
          {"age_seconds", to_seconds(discovery.age)},
          {"error", discovery.error.empty() ? json::value() : json::value(gateway::as_utf8(discovery.error))},
          {"failures", discovery.failures},
          {"skipped", discovery.skipped}}},
    };
    object["endpoints"] = std::move(endpoints);
    object["top_tenants"] = std::move(tenants);
    return object;
}

// The counters of one array that are not zero, by name.
template <class Array>
json::object tally(const gateway::RouteStats& stats, Array RouteCounts::* counters, const auto& names) {
    json::object object;
    for (std::size_t index = 0; index < names.size(); ++index) {
        const auto total =
            stats.total([&](const RouteCounts& counts) -> auto& { return (counts.*counters)[index]; });
        if (total > 0) object[names[index]] = total;
    }
    return object;
}

json::object describe(const gateway::ServedRoute& route, TimePoint now) {
    const RouteStatus status = route.leg.policy->status(now);
    const json::object outcomes = tally(*route.stats, &RouteCounts::outcomes, gateway::outcome_names);
    std::uint64_t requests = 0;
    for (const auto& outcome : outcomes) requests += outcome.value().as_uint64();
    return {
        {"upstream", route.config->policy.upstream},
        {"breaker", breaker_state_names[std::to_underlying(status.breaker)]},
        {"slots", status.slots},
        {"max", or_null(status.max)},
        {"requests", requests},
        {"useful", outcomes.contains("useful") ? outcomes.at("useful") : 0},
        {"outcomes", outcomes},
        {"refused", tally(*route.stats, &RouteCounts::refusals, refusal_names)},
        {"fallbacks", tally(*route.stats, &RouteCounts::fallbacks, gateway::fallback_names)},
    };
}

json::object describe_objective(const gateway::ServedRoute& route, const Recent& recent, TimePoint now) {
    json::object burn_rates;
    for (const auto& [name, length] : Burn::windows) burn_rates[name] = recent.burn_rate(route, length, now);
    return {{"useful", route.config->objective->useful},
            {"within_seconds", to_seconds(route.config->objective->within)},
            {"burn_rate", std::move(burn_rates)}};
}

}  // namespace

std::string status_json(const View& view, const Recent& recent) {
    const gateway::Generation& generation = *view.generation;
    json::object page{{"version", STOPBANK_VERSION}, {"ready", view.ready},
                      {"draining", view.draining},   {"generation", generation.number()},
                      {"workers", view.workers},     {"connections", view.connections}};
    page["lag_seconds"] = to_seconds(view.reserves.lag);
    page["memory"] = {{"bytes", view.reserves.memory_used},
                      {"allowed_bytes", view.reserves.memory_allowed},
                      {"limited_by", view.reserves.memory_source}};
    add_lately(page, view, recent, {});
    json::object& flags = page["flags"].emplace_object();
    for (const auto& [name, enabled] : view.flags) flags[name] = enabled;

    json::object& upstreams = page["upstreams"].emplace_object();
    for (std::size_t index = 0; index < generation.services().size(); ++index) {
        const gateway::Service& service = generation.services()[index];
        upstreams[service.config->policy.name] = describe(service, view.discovery[index], view.now);
    }
    for (const auto& [name, activity] : recent.by_upstream(generation)) {
        upstreams[name].as_object()["recent"] = describe(activity, recent.span());
    }
    json::object& routes = page["routes"].emplace_object();
    for (const gateway::ServedRoute& route : generation.routes()) {
        json::object& shown = routes[route.config->policy.name].emplace_object() = describe(route, view.now);
        shown["recent"] = describe(recent.of(*route.stats), recent.span());
        if (route.config->objective) shown["objective"] = describe_objective(route, recent, view.now);
    }
    json::object& budgets = page["budgets"].emplace_object();
    for (const BudgetStatus& budget : generation.policy().budgets()) {
        budgets[budget.name] = {{"slots", budget.slots}, {"max", or_null(budget.max)}};
    }
    if (view.desk != nullptr) describe_records(page, view);
    if (const auto fleet = view.fleet(true)) page["fleet"] = describe_fleet(*fleet);
    return json::serialize(page) + "\n";
}

}  // namespace stopbank::admin
