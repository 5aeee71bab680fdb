#pragma once

// What the policies know at one moment, for people and for metrics.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stopbank/settings.hpp"

namespace stopbank {

enum class EndpointState : std::uint8_t { up, ramping, ejected, unhealthy };

struct EndpointStatus {
    EndpointSpec spec;
    EndpointState state = EndpointState::up;
    std::uint32_t outstanding = 0;
    std::uint64_t ejections = 0;
};

struct TenantStatus {
    std::string name;
    std::uint32_t slots = 0;
    std::uint32_t queued = 0;
};

struct UpstreamStatus {
    std::uint32_t slots = 0;             // attempts until their last byte, lingering ones included
    std::uint32_t awaiting_reply = 0;    // what the adaptive limit counts
    std::optional<std::uint32_t> limit;  // the adaptive limit, while there is one
    std::optional<std::uint32_t> max;
    std::uint32_t queued = 0;
    std::uint64_t queued_bytes = 0;
    Duration oldest_wait{};
    std::uint64_t retries_denied = 0;  // by the retry budget
    std::vector<EndpointStatus> endpoints;
    std::vector<TenantStatus> top_tenants;  // at most ten, of those that wait
};

enum class BreakerState : std::uint8_t { closed, open, half_open };

struct RouteStatus {
    BreakerState breaker = BreakerState::closed;
    std::uint64_t breaker_openings = 0;
    std::uint32_t slots = 0;
    std::optional<std::uint32_t> max;
};

struct BudgetStatus {
    std::string name;
    std::uint32_t slots = 0;
    std::optional<std::uint32_t> max;
};

}  // namespace stopbank
