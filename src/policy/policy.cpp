#include "stopbank/policy.hpp"

#include <set>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "policy/fleet_meters.hpp"

namespace stopbank {
namespace {

using policy::Allowance;
using policy::FleetBinding;
using policy::Generation;
using policy::RouteState;

// Building a generation changes state that it shares with the last one, so nothing may fail midway.
void check_names(const PolicySettings& settings) {
    std::set<std::string_view> budgets;
    std::set<std::string_view> upstreams;
    const auto require = [](const std::set<std::string_view>& known, const std::string& name,
                            const char* kind) {
        if (!known.contains(name))
            throw std::invalid_argument(std::string("no ") + kind + " is named '" + name + "'");
    };
    for (const BudgetSettings& budget : settings.budgets) budgets.insert(budget.name);
    for (const UpstreamSettings& upstream : settings.upstreams) {
        upstreams.insert(upstream.name);
        for (const std::string& name : upstream.budgets) require(budgets, name, "budget");
    }
    for (const RouteSettings& route : settings.routes) {
        require(upstreams, route.upstream, "upstream");
        for (const std::string& name : route.budgets) require(budgets, name, "budget");
    }
}

// `Settings` are a budget's or a route's. The first with a name decides.
template <typename Settings>
void add_allowance(Generation::ByName<Allowance>& allowances, const Generation::ByName<Allowance>& before,
                   const Settings& settings, const char* kind, FleetBinding& binding, TimePoint now) {
    const auto [place, fresh] = allowances.try_emplace(settings.name);
    if (!fresh) return;
    Allowance& allowance = place->second;
    if (const auto old = before.find(settings.name); old != before.end()) {
        allowance = old->second;
    } else {
        allowance.slots = std::make_shared<Allowance::Counter>();
    }
    allowance.capped = settings.max_concurrency.has_value();
    binding.add_slots(kind + settings.name, allowance.slots, settings.max_concurrency,
                      settings.concurrency_scope);
    allowance.rates = policy::carry_over(settings.rate_limits, std::move(allowance.rates), now);
    binding.add_rates(kind + settings.name, allowance.rates, now);
}

void add_upstreams(Generation& generation, const Generation& before, std::vector<UpstreamSettings> upstreams,
                   Duration clock_offset, FleetBinding& binding, TimePoint now) {
    for (UpstreamSettings& settings : upstreams) {
        const auto old = before.upstreams.find(settings.name);
        Generation::NamedUpstream& upstream = generation.upstreams[settings.name];
        upstream.state = old != before.upstreams.end()
                             ? old->second.state
                             : std::make_shared<policy::UpstreamState>(generation.admission, settings.name);
        upstream.state->configure(settings, clock_offset, now);
        binding.add_slots("upstream " + settings.name, {upstream.state, &upstream.state->gate().held},
                          settings.max_concurrency, settings.concurrency_scope);
        upstream.settings = std::move(settings);
        generation.upstream_order.push_back(upstream.state);
    }
}

void add_routes(Generation& generation, const Generation& before, std::vector<RouteSettings> routes,
                FleetBinding& binding, TimePoint now) {
    std::map<std::pair<std::string_view, std::string_view>, const RouteState*> known;
    const auto remember = [&](const RouteState& route) {
        known[{route.settings().name, route.settings().upstream}] = &route;
    };
    for (const RouteState& route : before.routes) remember(route);
    for (RouteSettings& settings : routes) {
        add_allowance(generation.route_allowances, before.route_allowances, settings, "route ", binding, now);
        const auto old = known.find({settings.name, settings.upstream});
        remember(generation.routes.emplace_back(std::move(settings), generation,
                                                old == known.end() ? nullptr : old->second));
    }
}

}  // namespace

Policy::Policy(PolicySettings settings, TimePoint now, const Policy* previous) {
    check_names(settings);
    const Generation nothing;
    const Generation& before = previous != nullptr ? *previous->generation_ : nothing;

    auto generation = std::make_shared<Generation>();
    generation->tenant_weights = std::move(settings.tenant_weights);
    generation->admission = before.admission ? before.admission : std::make_shared<policy::Admission>();
    if (settings.fleet) generation->lease = before.lease ? before.lease : std::make_shared<policy::Lease>();
    FleetBinding binding(generation->lease);
    for (const BudgetSettings& budget : settings.budgets) {
        add_allowance(generation->budgets, before.budgets, budget, "budget ", binding, now);
        generation->budget_order.push_back(budget.name);
    }
    add_upstreams(*generation, before, std::move(settings.upstreams), settings.clock_offset, binding, now);
    add_routes(*generation, before, std::move(settings.routes), binding, now);
    binding.finish(*generation, settings.fleet, now);
    generation->admission->serve_all({.now = now});
    generation_ = std::move(generation);
}

const Route& Policy::route(std::size_t index) const {
    return generation_->routes[index];
}

const std::shared_ptr<Upstream>& Policy::upstream(std::size_t index) const {
    return generation_->upstream_order[index];
}

const std::shared_ptr<policy::Lease>& Policy::lease() const {
    return generation_->lease;
}

std::vector<BudgetStatus> Policy::budgets() const {
    std::vector<BudgetStatus> all;
    for (const std::string& name : generation_->budget_order) {
        const policy::Slots& slots = *generation_->budgets.at(name).slots;
        all.push_back({name, slots.held(), slots.max()});
    }
    return all;
}

}  // namespace stopbank
