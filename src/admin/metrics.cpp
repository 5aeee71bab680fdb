#include <fmt/format.h>

#include "admin/exposition.hpp"
#include "admin/fleet_pages.hpp"
#include "admin/pages.hpp"
#include "admin/records.hpp"

namespace stopbank::admin {
namespace {

using gateway::RouteCounts;
using gateway::UpstreamCounts;

// Writes families that have a sample, or a few, for each of some things.
template <class Row>
class Table {
public:
    explicit Table(Exposition& page) : page_(page) {}

    void add(std::string labels, Row row) { rows_.emplace_back(std::move(labels), std::move(row)); }

    // `read` gives a row's number, or an optional one.
    template <class Read>
    void each(std::string_view name, std::string_view help, Read read) {
        page_.family(name, help);
        for (const auto& [labels, row] : rows_) {
            if (const auto value = std::optional(read(row)))
                page_.sample(labels, static_cast<double>(*value));
        }
    }

    // `read` gives a row's number, or an optional one, for the index of one of `values`.
    template <class Read>
    void each_by(std::string_view name, std::string_view help, std::string_view key,
                 std::span<const std::string_view> values, Read read) {
        page_.family(name, help);
        std::vector<std::string> more;
        for (const std::string_view value : values) more.push_back(label(key, value));
        for (const auto& [labels, row] : rows_) {
            for (std::size_t index = 0; index < more.size(); ++index) {
                if (const auto value = std::optional(read(row, index)))
                    page_.sample(labels, more[index], static_cast<double>(*value));
            }
        }
    }

    template <class Histogram>
    void histogram(std::string_view name, std::string_view help, Histogram UpstreamCounts::* member,
                   double per_unit) {
        page_.histogram(name, help);
        const auto& bounds = Histogram::upper_bounds;
        for (const auto& [labels, row] : rows_) {
            const auto total = [&, stats = row.stats](auto pick) {
                return static_cast<double>(
                    stats->total([&](const UpstreamCounts& all) -> auto& { return pick(all.*member); }));
            };
            double count = 0;
            for (std::size_t index = 0; index <= bounds.size(); ++index) {
                count += total([&](const Histogram& one) -> auto& { return one.buckets[index]; });
                const std::string bound = index < bounds.size()
                                              ? fmt::to_string(static_cast<double>(bounds[index]) / per_unit)
                                              : "+Inf";
                page_.part("_bucket", labels, label("le", bound), count);
            }
            page_.part("_sum", labels, "",
                       total([](const Histogram& one) -> auto& { return one.sum; }) / per_unit);
            page_.part("_count", labels, "", count);
        }
    }

private:
    Exposition& page_;
    std::vector<std::pair<std::string, Row>> rows_;
};

void write_process(Exposition& page, const View& view) {
    const auto single = [&](std::string_view name, std::string_view help, auto value) {
        page.family(name, help);
        page.sample("", static_cast<double>(value));
    };
    single("ready", "Whether the gateway should get traffic.", view.ready);
    single("connections", "Open connections from callers.", view.connections);
    const gateway::SpillCounts& spilled = *view.generation->spill_counts();
    single("buffered_bytes", "Bytes of requests and replies that are buffered on disk.",
           spilled.bytes.load());
    single("buffer_failures_total", "Reads and writes of buffered bodies that the disk failed.",
           spilled.failures.load());
    const ReservesView& reserves = view.reserves;
    single("memory_bytes", "Memory that the process has allocated.", reserves.memory_used);
    single("memory_allowed_bytes", "Memory that the process may allocate.", reserves.memory_allowed);
    single("lag_seconds", "How long events wait for the worker that is furthest behind.",
           to_seconds(reserves.lag));
    single("connections_shed_total", "Callers' connections closed for want of memory.", reserves.closed);
    page.family("shortage_refusals_total", "Refusals that a shortage of the gateway's own was behind.");
    for (std::size_t index = 0; index < shortage_names.size(); ++index)
        page.sample(label("resource", shortage_names[index]), static_cast<double>(reserves.refused[index]));
    single("config_generation", "1 at the start, and one more for each reload.", view.generation->number());
    single("reloads_refused_total", "Reloads refused for a fault in the file.", view.refused_reloads);
    single("access_log_dropped_total", "Access log lines that could not be written.", view.dropped_log_lines);
    page.family("flag", "Whether a flag is on.");
    for (const auto& [name, enabled] : view.flags) page.sample(label("flag", name), enabled ? 1 : 0);
}

void write_requests(Exposition& page, const gateway::Generation& generation) {
    using Stats = const gateway::RouteStats*;
    Table<Stats> routes(page);
    routes.add(label("route", ""), &generation.unrouted());
    for (const auto& route : generation.routes())
        routes.add(label("route", route.config->policy.name), route.stats.get());

    const auto one_of = [](auto member) {
        return [member](Stats stats, std::size_t index) {
            return stats->total([&](const RouteCounts& counts) -> auto& { return (counts.*member)[index]; });
        };
    };
    const auto outcomes = one_of(&RouteCounts::outcomes);
    routes.each_by("requests_total", "Finished requests, by how they ended.", "outcome",
                   gateway::outcome_names, outcomes);
    routes.each("admitted_total", "Finished requests that reached the upstream.",
                [](Stats stats) { return stats->total(&RouteCounts::admitted); });
    routes.each("useful_total", "Whole replies of the upstream's own, other than 5xx, given in time.",
                [&](Stats stats) { return outcomes(stats, std::to_underlying(gateway::Outcome::useful)); });
    // Most routes never see most reasons, whose zeros would be most of the page.
    routes.each_by("refused_total", "Refusals, with those that a fallback softened.", "reason", refusal_names,
                   [refusals = one_of(&RouteCounts::refusals)](Stats stats, std::size_t index) {
                       const std::uint64_t count = refusals(stats, index);
                       return count > 0 ? std::optional(count) : std::nullopt;
                   });
    routes.each_by("fallbacks_total", "Degraded answers.", "kind", gateway::fallback_names,
                   one_of(&RouteCounts::fallbacks));
    routes.each("deadline_misses_total", "Requests whose time ran out.",
                [](Stats stats) { return stats->total(&RouteCounts::deadline_misses); });

    Table<const gateway::TenantStats*> tenants(page);
    for (const auto& [name, stats] : generation.named_tenants())
        tenants.add(label("tenant", name), stats.get());
    tenants.each_by("tenant_requests_total", "Finished requests of the tenants that have a weight.",
                    "outcome", gateway::outcome_names,
                    [](const gateway::TenantStats* stats, std::size_t index) {
                        return stats->total([&](const auto& counts) -> auto& { return counts[index]; });
                    });
}

void write_objectives(Exposition& page, const View& view, const Recent& recent) {
    using Served = const gateway::ServedRoute*;
    Table<Served> routes(page);
    for (const auto& route : view.generation->routes()) {
        if (route.config->objective) routes.add(label("route", route.config->policy.name), &route);
    }
    routes.each("objective_ratio", "The share of requests that should be useful in time.",
                [](Served route) { return route->config->objective->useful; });
    // The first is read first, so that it never exceeds the second.
    routes.each("objective_good_total", "Requests that were useful in time.",
                [](Served route) { return route->stats->total(&RouteCounts::objective_met); });
    routes.each("objective_requests_total", "Requests that the objective applies to.", [](Served route) {
        return route->stats->total(&RouteCounts::objective_met) +
               route->stats->total(&RouteCounts::objective_missed);
    });
    std::vector<std::string_view> windows;
    for (const Burn::Window& window : Burn::windows) windows.push_back(window.name);
    routes.each_by("objective_burn_rate", "The share of requests missed, over the share allowed.", "window",
                   windows, [&](Served route, std::size_t index) {
                       return recent.burn_rate(*route, Burn::windows[index].length, view.now);
                   });
}

void write_routes(Exposition& page, const View& view) {
    Table<RouteStatus> legs(page);
    Table<std::uint64_t> shelves(page);
    for (const auto& route : view.generation->routes()) {
        const std::string name = label("route", route.config->policy.name);
        std::map<std::string_view, const Route*> by_upstream{
            {route.config->policy.upstream, route.leg.policy}};
        for (const gateway::Switch& one : route.switches) {
            if (one.detour.policy != nullptr) by_upstream.emplace(one.rule->upstream, one.detour.policy);
        }
        for (const auto& [upstream, policy] : by_upstream) {
            legs.add(name + "," + label("upstream", upstream), policy->status(view.now));
        }
        if (route.shelf) shelves.add(name, view.cache->bytes(*route.shelf));
    }
    legs.each("breaker_state", "0 closed, 1 open, 2 half-open.",
              [](const auto& leg) { return static_cast<int>(leg.breaker); });
    legs.each("breaker_openings_total", "Times that the breaker opened.",
              [](const auto& leg) { return leg.breaker_openings; });
    legs.each("route_slots", "Slots in use, of the routes that have a maximum.",
              [](const auto& leg) { return leg.max ? std::optional(leg.slots) : std::nullopt; });
    shelves.each("cache_bytes", "Memory held for the cached fallback.",
                 [](std::uint64_t bytes) { return bytes; });

    Table<BudgetStatus> budgets(page);
    for (const BudgetStatus& budget : view.generation->policy().budgets())
        budgets.add(label("budget", budget.name), budget);
    budgets.each("budget_slots", "Slots of a shared budget in use.",
                 [](const auto& budget) { return budget.slots; });
    budgets.each("budget_max", "The most slots that a shared budget has.",
                 [](const auto& budget) { return budget.max; });
}

void write_upstreams(Exposition& page, const View& view) {
    struct Row : UpstreamStatus {
        const gateway::UpstreamStats* stats = nullptr;
        DiscoveryView discovery;
    };
    Table<Row> upstreams(page);
    for (std::size_t index = 0; const gateway::Service& service : view.generation->services()) {
        upstreams.add(label("upstream", service.config->policy.name),
                      {service.policy->status(view.now), service.stats.get(), view.discovery[index++]});
    }
    upstreams.each("slots", "Attempts under way, with abandoned ones that linger.",
                   [](const Row& row) { return row.slots; });
    upstreams.each("limit", "The adaptive limit, while there is one.",
                   [](const Row& row) { return row.limit; });
    upstreams.each("slots_max", "The hard maximum of slots.", [](const Row& row) { return row.max; });
    upstreams.each("queue_depth", "Requests that wait for a slot.",
                   [](const Row& row) { return row.queued; });
    upstreams.each("queue_bytes", "Bytes that waiting requests hold.",
                   [](const Row& row) { return row.queued_bytes; });
    upstreams.each("queue_oldest_age_seconds", "How long the oldest request has waited.",
                   [](const Row& row) { return to_seconds(row.oldest_wait); });
    upstreams.each("retries_denied_total", "Retries that the retry budget could not afford.",
                   [](const Row& row) { return row.retries_denied; });
    upstreams.each("connect_failures_total", "Connections that could not be made.",
                   [](const Row& row) { return row.stats->total(&UpstreamCounts::connect_failures); });
    upstreams.each_by("endpoints", "Endpoints, by state.", "state", endpoint_state_names,
                      [](const Row& row, std::size_t state) {
                          return std::ranges::count(row.endpoints, static_cast<EndpointState>(state),
                                                    &EndpointStatus::state);
                      });
    upstreams.each("discovery_age_seconds", "Time since the source last vouched for the list of endpoints.",
                   [](const Row& row) { return to_seconds(row.discovery.age); });
    upstreams.each("discovery_failing", "Whether the last lookup failed.",
                   [](const Row& row) { return !row.discovery.error.empty(); });
    upstreams.each("discovery_failures_total", "Lookups that failed.",
                   [](const Row& row) { return row.discovery.failures; });
    upstreams.each("discovery_skipped_entries", "Malformed entries in the last answer.",
                   [](const Row& row) { return row.discovery.skipped; });

    constexpr double per_second = 1e6;
    upstreams.histogram("attempts_per_request", "Attempts made for each admitted request.",
                        &UpstreamCounts::attempts, 1);
    upstreams.histogram("upstream_latency_seconds", "From sending an attempt to the head of its reply.",
                        &UpstreamCounts::latency, per_second);
    upstreams.histogram("time_left_at_dispatch_seconds", "The time that each attempt was given.",
                        &UpstreamCounts::time_left, per_second);
    upstreams.histogram("queue_wait_seconds", "Time in the queue, of the requests that waited.",
                        &UpstreamCounts::queue_wait, per_second);
}

}  // namespace

std::string metrics_text(const View& view, const Recent& recent) {
    Exposition page;
    write_process(page, view);
    write_requests(page, *view.generation);
    write_objectives(page, view, recent);
    write_routes(page, view);
    write_upstreams(page, view);
    if (view.desk != nullptr) write_records(page, *view.desk, view.now);
    write_fleet(page, view.fleet(false));
    return std::move(page).text();
}

}  // namespace stopbank::admin
