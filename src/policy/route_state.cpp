#include "policy/route_state.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "policy/hash.hpp"

namespace stopbank::policy {

RouteState::RouteState(RouteSettings route_settings, const Generation& generation, const RouteState* previous)
    : Route(std::move(route_settings)),
      generation_(generation),
      admission_(*generation.admission),
      upstream_(generation.upstreams.at(settings().upstream).state),
      upstream_settings_(generation.upstreams.at(settings().upstream).settings),
      memory_(previous != nullptr ? previous->memory_ : std::make_shared<RouteMemory>()),
      id_(static_cast<std::uint32_t>(hash_name(settings().name))),
      breaker_rules_(policy::breaker_rules(settings().breaker, settings().deadline)) {
    if (breaker_rules_ && previous != nullptr && previous->breaker_) {
        breaker_ = previous->breaker_;
        breaker_->set_rules(*breaker_rules_);
    } else if (breaker_rules_) {
        breaker_ = std::make_shared<Breaker>(*breaker_rules_);
    }

    const Allowance& own = generation.route_allowances.at(settings().name);
    call_rates_ = own.rates;
    limits_ = {&gate().awaiting, &gate().held, own.slots.get()};
    if (own.capped || !settings().budgets.empty()) line_key_ = own.slots.get();

    // A budget that both the route and its upstream name is charged once.
    std::set<std::string> budgets(settings().budgets.begin(), settings().budgets.end());
    budgets.insert(upstream_settings_.budgets.begin(), upstream_settings_.budgets.end());
    for (const std::string& name : budgets) {
        const Allowance& budget = generation.budgets.at(name);
        limits_.push_back(budget.slots.get());
        attempt_rates_.append_range(budget.rates);
    }
}

RouteStatus RouteState::status(TimePoint now) const {
    const Slots& bulkhead = *shared_limits().front();
    RouteStatus status{.slots = bulkhead.held(), .max = bulkhead.max()};
    if (breaker_) breaker_->describe(status, now);
    return status;
}

double RouteState::weight_of(std::string_view tenant) const {
    const auto found = generation_.tenant_weights.find(tenant);
    constexpr double least_weight = 1e-6;  // the queue divides by it
    return found == generation_.tenant_weights.end() ? 1 : std::max(found->second, least_weight);
}

}  // namespace stopbank::policy

namespace stopbank {

void Route::prefetch() const {
    const auto& own = static_cast<const policy::RouteState&>(*this);
    const auto fetch = [](const auto*... parts) { (__builtin_prefetch(parts), ...); };
    fetch(&settings_.deadline, &settings_.retry, &settings_.retry.on.statuses, &settings_.hedge,
          &own.upstream_, &own.limits_, &own.attempt_rates_, &own.breaker_rules_);
    fetch(own.breaker_.get(), own.limits_.data(), &own.memory_->latency, &own.memory_->backpressure);
}

}  // namespace stopbank
