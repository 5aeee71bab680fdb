#pragma once

// The state that all threads share. Every member here may be called from any thread.

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include "stopbank/settings.hpp"
#include "stopbank/status.hpp"

namespace stopbank {

class Endpoint : public std::enable_shared_from_this<Endpoint> {
public:
    // `address` and `host` never change.
    [[nodiscard]] const EndpointSpec& spec() const;
    // No longer listed: it gets no new attempts, and its idle connections should close.
    [[nodiscard]] bool retired() const;
};

// What has been learned about one service. It lives as long as some Policy names it.
class Upstream {
public:
    // Endpoints that stay keep their health and their counts.
    void set_endpoints(std::vector<EndpointSpec> endpoints, TimePoint now);
    // The verdict of an active health check.
    void set_healthy(const std::string& address, bool healthy, TimePoint now);
    [[nodiscard]] UpstreamStatus status(TimePoint now) const;
};

class Route {
public:
    [[nodiscard]] const RouteSettings& settings() const;
    [[nodiscard]] RouteStatus status(TimePoint now) const;
};

// One generation of settings, bound to the learned state that they name.
class Policy {
public:
    // Takes over, by name, what `previous` has learned and counted. Calls that began under `previous` carry
    // on.
    Policy(PolicySettings settings, TimePoint now, const Policy* previous = nullptr);

    // In the order of the settings.
    [[nodiscard]] const Route& route(std::size_t index) const;
    [[nodiscard]] const std::shared_ptr<Upstream>& upstream(std::size_t index) const;
    [[nodiscard]] std::vector<BudgetStatus> budgets() const;
};

}  // namespace stopbank
