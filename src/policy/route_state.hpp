#pragma once

// One generation's route, bound to the state that outlives generations. Nothing here changes after the
// Policy is built, other than through the shared objects that it points to.

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/backpressure.hpp"
#include "policy/breaker.hpp"
#include "policy/rate_limit.hpp"
#include "policy/upstream_state.hpp"

namespace stopbank::policy {

struct Generation;

inline bool listed(const StatusSet& statuses, unsigned status) {
    return status < statuses.size() && statuses[status];
}

// The limits that go by one name: a budget's, or a route's own.
struct Allowance {
    struct alignas(64) Counter : Slots {};

    std::shared_ptr<Counter> slots;
    bool capped = false;
    RateLimiters rates;
};

// What is learned about one route on one upstream.
struct RouteMemory {
    UsualLatency latency;
    alignas(64) Backpressure backpressure;
};

class RouteState final : public Route {
public:
    // `previous` has the same name and upstream.
    RouteState(RouteSettings settings, const Generation& generation, const RouteState* previous);

    [[nodiscard]] RouteStatus status(TimePoint now) const override;

    [[nodiscard]] const Generation& generation() const { return generation_; }
    [[nodiscard]] Admission& admission() const { return admission_; }
    [[nodiscard]] const std::shared_ptr<UpstreamState>& upstream() const { return upstream_; }
    [[nodiscard]] const UpstreamSettings& upstream_settings() const { return upstream_settings_; }
    [[nodiscard]] Gate& gate() const { return upstream_->gate(); }
    [[nodiscard]] RouteMemory& memory() const { return *memory_; }
    [[nodiscard]] const std::shared_ptr<RouteMemory>& shared_memory() const { return memory_; }
    [[nodiscard]] Usual usual(TimePoint now) const { return memory_->latency.at(now); }
    [[nodiscard]] std::uint32_t id() const { return id_; }

    // The upstream's adaptive limit and its hard one, then those that other upstreams may share: the route's
    // bulkhead and the budgets.
    [[nodiscard]] std::span<Slots* const> limits() const { return limits_; }
    [[nodiscard]] std::span<Slots* const> hard_limits() const { return limits().subspan(1); }
    [[nodiscard]] std::span<Slots* const> shared_limits() const { return limits().subspan(2); }
    // Equal for routes of one upstream whose waiters are held up by the same limits.
    [[nodiscard]] const void* line_key() const { return line_key_; }
    [[nodiscard]] double weight_of(std::string_view tenant) const;

    [[nodiscard]] const RateLimiters& call_rates() const { return call_rates_; }
    [[nodiscard]] const RateLimiters& attempt_rates() const { return attempt_rates_; }

    // Null if it is off.
    [[nodiscard]] Breaker* breaker() const { return breaker_.get(); }
    [[nodiscard]] const std::shared_ptr<Breaker>& shared_breaker() const { return breaker_; }
    [[nodiscard]] const BreakerRules& breaker_rules() const { return *breaker_rules_; }

private:
    friend class Route;

    const Generation& generation_;
    Admission& admission_;
    std::shared_ptr<UpstreamState> upstream_;
    const UpstreamSettings& upstream_settings_;
    std::shared_ptr<RouteMemory> memory_;
    std::shared_ptr<Breaker> breaker_;
    std::vector<Slots*> limits_;
    RateLimiters call_rates_;
    RateLimiters attempt_rates_;
    const void* line_key_ = nullptr;
    std::uint32_t id_;
    std::optional<BreakerRules> breaker_rules_;
};

// The insides of a Policy. Lanes keep it alive until they have handed in the samples that point into it.
struct Generation : std::enable_shared_from_this<Generation> {
    template <typename Value>
    using ByName = std::map<std::string, Value, std::less<>>;

    struct NamedUpstream {
        UpstreamSettings settings;
        std::shared_ptr<UpstreamState> state;
    };

    ByName<double> tenant_weights;
    std::shared_ptr<Admission> admission;
    std::shared_ptr<Lease> lease;  // null without a fleet
    ByName<NamedUpstream> upstreams;
    ByName<Allowance> budgets;
    ByName<Allowance> route_allowances;
    std::deque<RouteState> routes;

    // In the order of the settings.
    std::vector<std::shared_ptr<Upstream>> upstream_order;
    std::vector<std::string> budget_order;
};

}  // namespace stopbank::policy
