#include "policy/fleet_meters.hpp"

#include <cmath>
#include <utility>

#include "policy/fleet_rate.hpp"

namespace stopbank::policy {
namespace {

// Cautious breakers probe from a quarter of the fleet at a time, so that all have closed within seconds.
constexpr double cautious_probes_per_process = 0.25;
// A tripped breaker wants probes for this long after a call asked for one.
constexpr Duration probe_interest = std::chrono::seconds(2);

std::uint32_t slots_in(const ByLine<Meter::Portion>& portions) {
    return static_cast<std::uint32_t>(portions.at(everyone).amount.slots);
}

class ConcurrencyMeter final : public Meter {
public:
    ConcurrencyMeter(std::shared_ptr<Slots> slots, std::shared_ptr<Admission> admission,
                     std::vector<std::shared_ptr<const UsualLatency>> latencies)
        : slots_(std::move(slots)), admission_(std::move(admission)), latencies_(std::move(latencies)) {}

    ByLine<std::int64_t> enforce(const ByLine<Portion>& portions, TimePoint now) override {
        const bool raised = slots_in(portions) > slots_->ceiling();
        slots_->set_max(slots_in(portions));
        if (raised) admission_->serve_all({.now = now});
        return {};
    }

    ByLine<Usage> read(TimePoint now) override {
        const std::int64_t held = slots_->held();
        // Waiters may be held up by another limit. A refused call would have kept a slot for its latency.
        const std::int64_t waiting = held >= slots_->ceiling() ? slots_->waiters() : 0;
        const Duration latency = work_time(now);
        const Duration since = now - std::exchange(read_at_, now);
        const double overlap =
            latency > Duration::zero() && latency < since ? to_seconds(latency) / to_seconds(since) : 1;
        const std::int64_t demand =
            held + waiting + std::llround(std::ceil(overlap * slots_->take_refusals()));
        // One quiet moment is no reason to give up a share.
        return {
            {everyone, {.used = {held}, .demand = {std::max(demand, std::exchange(last_demand_, demand))}}}};
    }

    [[nodiscard]] Duration work_time(TimePoint now) const override {
        Duration longest{};
        for (const auto& latency : latencies_) longest = std::max(longest, latency->at(now).slow_tail());
        return longest;
    }

private:
    std::shared_ptr<Slots> slots_;
    std::shared_ptr<Admission> admission_;
    std::vector<std::shared_ptr<const UsualLatency>> latencies_;
    std::int64_t last_demand_ = 0;
    TimePoint read_at_;
};

// A slot is one retry in the budget's window.
class RetryMeter final : public Meter {
public:
    RetryMeter(std::shared_ptr<UpstreamState> upstream, std::int64_t total)
        : upstream_(std::move(upstream)), total_(static_cast<double>(total)) {}

    ByLine<std::int64_t> enforce(const ByLine<Portion>& portions, TimePoint /*now*/) override {
        upstream_->with_retry_budget(
            [&](RetryBudget& budget) { budget.share_reserve(slots_in(portions) / total_); });
        return {};
    }

    ByLine<Usage> read(TimePoint now) override {
        Usage usage;
        upstream_->with_retry_budget([&](RetryBudget& budget) {
            usage.used.slots = static_cast<std::int64_t>(budget.drawn_from_reserve(now));
            const std::uint64_t denied = budget.denied() - denied_.value_or(budget.denied());
            usage.demand.slots = usage.used.slots + static_cast<std::int64_t>(denied);
            denied_ = budget.denied();
        });
        return {{everyone, usage}};
    }

private:
    std::shared_ptr<UpstreamState> upstream_;
    double total_;
    std::optional<std::uint64_t> denied_;
};

// Dormant while the breaker is closed, so that a fleet's reports do not grow with its routes.
class ProbeMeter final : public Meter {
public:
    ProbeMeter(std::shared_ptr<Breaker> breaker, std::int64_t probes)
        : breaker_(std::move(breaker)), probes_(probes) {}

    ByLine<std::int64_t> enforce(const ByLine<Portion>& portions, TimePoint /*now*/) override {
        breaker_->share_probes(slots_in(portions));
        return {};
    }

    ByLine<Usage> read(TimePoint now) override {
        const std::optional<Breaker::Probing> probing = breaker_->probing();
        if (!probing) return {};
        const bool wanted = probing->asked_at > now - probe_interest;
        return {{everyone, {.used = {probing->out}, .demand = {wanted ? probes_ : probing->out}}}};
    }

private:
    std::shared_ptr<Breaker> breaker_;
    std::int64_t probes_;
};

std::string rate_name(const std::string& owner, const RateLimitSettings& settings) {
    using Per = RateLimitSettings::Per;
    const auto period = std::chrono::duration_cast<std::chrono::milliseconds>(settings.period).count();
    return owner + " rate/" +
           (period % 1000 == 0 ? std::to_string(period / 1000) + "s" : std::to_string(period) + "ms") +
           (settings.per == Per::tenant    ? " per tenant"
            : settings.per == Per::address ? " per address"
                                           : "");
}

}  // namespace

void FleetBinding::add_rates(const std::string& owner, RateLimiters& rates, TimePoint now) {
    for (std::shared_ptr<RateLimiter>& limiter : rates) {
        const RateLimitSettings settings = limiter->settings();
        if (!shares(settings.scope)) continue;
        std::string name = rate_name(owner, settings);
        while (limits_.contains(name)) name += "'";
        const double per_second = settings.count / to_seconds(settings.period);
        const auto one_second = static_cast<std::uint32_t>(std::clamp(per_second, 1.0, 1e9));
        const Terms terms{.total = {settings.burst.value_or(one_second), to_rate_units(per_second)},
                          .slots_per_process = settings.burst ? 0.0 : 1.0,
                          .settle = longest_promise,
                          .keyed = settings.per != RateLimitSettings::Per::route};
        auto rate = std::dynamic_pointer_cast<FleetRate>(lease_->meter(name));
        if (!rate) rate = std::make_shared<FleetRate>();
        rate->configure(terms);
        limiter = std::make_shared<RateLimiter>(settings, nullptr, now, rate);
        limits_[name] = {terms, rate};
    }
}

void FleetBinding::add_slots(std::string name, std::shared_ptr<Slots> slots, std::optional<std::uint32_t> max,
                             Scope scope) {
    ceilings_.push_back({std::move(name), std::move(slots), max, max && shares(scope)});
}

void FleetBinding::add_concurrency(const Generation& generation, const Ceiling& ceiling) {
    Terms terms{.total = {*ceiling.max}};
    std::vector<std::shared_ptr<const UsualLatency>> latencies;
    for (const RouteState& route : generation.routes) {
        if (!std::ranges::contains(route.hard_limits(), ceiling.slots.get())) continue;
        terms.settle = std::max(terms.settle, route.upstream_settings().linger);
        latencies.emplace_back(route.shared_memory(), &route.memory().latency);
    }
    limits_[ceiling.name] = {
        terms, std::make_shared<ConcurrencyMeter>(ceiling.slots, generation.admission, std::move(latencies))};
}

void FleetBinding::add_retries_and_probes(const Generation& generation) {
    for (const RouteState& route : generation.routes) {
        const RouteSettings& settings = route.settings();
        const std::int64_t reserve =
            std::llround(settings.retry.min_per_second * to_seconds(RetryBudget::window));
        if (reserve > 0) {
            Lease::Limit& limit = limits_["upstream " + settings.upstream + " retries"];
            if (reserve > limit.terms.total.slots)
                limit = {{.total = {reserve}}, std::make_shared<RetryMeter>(route.upstream(), reserve)};
        }
        if (route.breaker() == nullptr) continue;
        const BreakerRules& rules = route.breaker_rules();
        // Without a lease it still probes, or an outage of the store would keep a breaker open.
        limits_["route " + settings.name + " probes of " + settings.upstream] = {
            .terms = {.total = {rules.probes},
                      .slots_per_process = rules.cautious ? cautious_probes_per_process : 0},
            .meter = std::make_shared<ProbeMeter>(route.shared_breaker(), rules.probes),
            .slots_alone = 1};
    }
}

// The lease lets go of a limit that is no longer shared before that gets its own ceiling.
void FleetBinding::finish(const Generation& generation, const std::optional<FleetSettings>& settings,
                          TimePoint now) {
    if (lease_) {
        for (const Ceiling& ceiling : ceilings_) {
            if (ceiling.shared) add_concurrency(generation, ceiling);
        }
        add_retries_and_probes(generation);
        lease_->configure(*settings, std::move(limits_), now);
    }
    for (const Ceiling& ceiling : ceilings_) {
        if (!ceiling.shared) ceiling.slots->set_max(ceiling.max);
    }
}

}  // namespace stopbank::policy
