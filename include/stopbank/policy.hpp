#pragma once

// The state that all threads share. Every member here may be called from any thread.

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stopbank/settings.hpp"
#include "stopbank/status.hpp"

namespace stopbank {

namespace policy {
struct Generation;
class Lease;
}  // namespace policy

class Endpoint : public std::enable_shared_from_this<Endpoint> {
public:
    // As first listed: `address` and `host` never change, and the status has the present weight.
    [[nodiscard]] const EndpointSpec& spec() const { return spec_; }
    // No longer listed: it gets no new attempts, and its idle connections should close.
    [[nodiscard]] bool retired() const { return retired_.load(std::memory_order_relaxed); }

protected:
    explicit Endpoint(EndpointSpec spec) : spec_(std::move(spec)) {}
    ~Endpoint() = default;

    void retire() { retired_.store(true, std::memory_order_relaxed); }

private:
    EndpointSpec spec_;
    std::atomic<bool> retired_ = false;
};

// What has been learned about one service. It lives as long as some Policy names it.
class Upstream {
public:
    // Endpoints that stay keep their health and their counts.
    virtual void set_endpoints(std::vector<EndpointSpec> endpoints, TimePoint now) = 0;
    // The verdict of an active health check.
    virtual void set_healthy(const std::string& address, bool healthy, TimePoint now) = 0;
    [[nodiscard]] virtual UpstreamStatus status(TimePoint now) const = 0;

protected:
    ~Upstream() = default;
};

class Route {
public:
    virtual ~Route() = default;

    [[nodiscard]] const RouteSettings& settings() const { return settings_; }
    [[nodiscard]] virtual RouteStatus status(TimePoint now) const = 0;
    // Among thousands of routes, a call finds its own out of the cache. This fetches the parts together.
    void prefetch() const;

protected:
    explicit Route(RouteSettings settings) : settings_(std::move(settings)) {}

private:
    RouteSettings settings_;
};

// One generation of settings, bound to the learned state that they name.
class Policy {
public:
    // Takes over, by name, what `previous` has learned and counted. Calls that began under `previous` carry
    // on, under the new limits from this moment. Throws std::invalid_argument, and changes nothing, if a
    // name refers to no upstream or budget.
    Policy(PolicySettings settings, TimePoint now, const Policy* previous = nullptr);

    // In the order of the settings.
    [[nodiscard]] const Route& route(std::size_t index) const;
    [[nodiscard]] const std::shared_ptr<Upstream>& upstream(std::size_t index) const;
    [[nodiscard]] std::vector<BudgetStatus> budgets() const;
    // Null without a fleet. Shared limits admit nothing until its reports are answered.
    [[nodiscard]] const std::shared_ptr<policy::Lease>& lease() const;

private:
    std::shared_ptr<const policy::Generation> generation_;
};

}  // namespace stopbank
