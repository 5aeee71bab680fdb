#pragma once

// What an operator may state about the policies. The initialisers are the documented defaults.
// Every member has one, so that a designated initialiser may leave it out without a warning.

#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank {

enum class Priority : std::uint8_t { critical, interactive, bulk };

// Whose limit it is. Without PolicySettings::fleet, a process is a fleet by itself.
enum class Scope : std::uint8_t { process, fleet };

// Indexed by HTTP status.
using StatusSet = std::bitset<1000>;

inline StatusSet status_set(std::initializer_list<unsigned> statuses) {
    StatusSet set;
    for (const unsigned status : statuses) set.set(status);
    return set;
}

inline StatusSet server_errors() {
    StatusSet set;
    for (unsigned status = 500; status < 600; ++status) set.set(status);
    return set;
}

// The ends of an attempt that a policy reacts to.
struct Triggers {
    bool connect = true;
    bool reset = true;
    bool timeout = true;
    StatusSet statuses{};

    bool operator==(const Triggers&) const = default;
};

struct RetrySettings {
    std::uint32_t attempts = 3;  // includes the first, so 1 turns retries off
    Duration base = std::chrono::milliseconds(25);
    Duration cap = std::chrono::seconds(1);
    std::optional<double> jitter{};  // a factor either way; absent is full jitter
    double budget = 0.2;             // retries per first attempt
    double min_per_second = 10;
    Triggers on{.statuses = status_set({429, 502, 503, 504})};  // 429 only with a Retry-After that fits

    bool operator==(const RetrySettings&) const = default;
};

// No `breaker:` key: opens only when nearly everything fails, and briefly.
struct CautiousBreaker {
    bool operator==(const CautiousBreaker&) const = default;
};

struct NoBreaker {
    bool operator==(const NoBreaker&) const = default;
};

struct ThresholdBreaker {
    std::variant<std::uint32_t, Duration> window = std::uint32_t{100};  // the last calls, or the last while
    std::uint32_t min_calls = 20;                                       // at most a counted window
    double failure_rate = 0.5;
    std::optional<Duration> slow_call{};  // a call that takes longer is slow
    double slow_rate = 0.5;
    Duration open_for = std::chrono::seconds(30);
    std::uint32_t probes = 3;
    Triggers on{.statuses = server_errors()};

    bool operator==(const ThresholdBreaker&) const = default;
};

using BreakerSettings = std::variant<CautiousBreaker, NoBreaker, ThresholdBreaker>;

struct HedgeSettings {
    std::optional<Duration> after{};  // absent: the route's usual slow tail

    bool operator==(const HedgeSettings&) const = default;
};

struct QueueSettings {
    std::uint32_t max_requests = 10'000;
    std::uint64_t max_bytes = std::uint64_t{64} << 20U;
    std::optional<Duration> max_wait{};  // absent: as long as the deadline allows

    bool operator==(const QueueSettings&) const = default;
};

struct RateLimitSettings {
    enum class Per : std::uint8_t { route, tenant, address };

    double count = 0;  // requests in each period
    Duration period = std::chrono::seconds(1);
    std::optional<std::uint32_t> burst{};  // absent: one second's worth, and at least 1
    Per per = Per::route;
    bool wait = false;  // queue within the deadline rather than refuse
    Scope scope = Scope::process;

    bool operator==(const RateLimitSettings&) const = default;
};

// A limit that several upstreams or routes share, charged per attempt.
struct BudgetSettings {
    std::string name{};
    std::optional<std::uint32_t> max_concurrency{};
    std::vector<RateLimitSettings> rate_limits{};
    Scope concurrency_scope = Scope::process;

    bool operator==(const BudgetSettings&) const = default;
};

struct UpstreamSettings {
    std::string name{};
    std::optional<std::uint32_t> max_concurrency{};
    bool adaptive = true;
    Duration linger = std::chrono::seconds(10);      // how long an abandoned attempt may keep its slot
    Duration slow_start = std::chrono::seconds(10);  // the ramp of an endpoint that joins others
    bool health_checked = false;                     // a new endpoint waits for Upstream::set_healthy
    QueueSettings queue{};
    StatusSet unprocessed{};  // statuses that promise that nothing was done
    std::vector<std::string> budgets{};
    Scope concurrency_scope = Scope::process;

    bool operator==(const UpstreamSettings&) const = default;
};

// Entries with one name and different upstreams share their bulkhead and rate limits, but not a breaker.
struct RouteSettings {
    std::string name{};
    std::string upstream{};
    Duration deadline = std::chrono::seconds(15);
    Duration reserve{};
    std::optional<Duration> attempt_timeout{};
    Priority priority = Priority::interactive;
    std::optional<std::uint32_t> max_concurrency{};
    std::vector<RateLimitSettings> rate_limits{};
    std::vector<std::string> budgets{};
    RetrySettings retry{};
    BreakerSettings breaker{};
    std::optional<HedgeSettings> hedge{};
    bool idempotent = false;
    bool upstream_deduplicates = false;
    Scope concurrency_scope = Scope::process;

    bool operator==(const RouteSettings&) const = default;
};

// Of each of the fleet's limits: a fraction, or else so many slots or requests a second.
struct ColdShare {
    double value = 0;
    bool is_fraction = false;

    bool operator==(const ColdShare&) const = default;
};

struct FleetSettings {
    std::string name{};
    std::string replica{};
    Duration lease = std::chrono::seconds(3);
    Duration forget_after = std::chrono::minutes(10);
    bool strict = false;                    // a replica stops once the others may have forgotten it
    std::optional<ColdShare> cold_share{};  // for a replica that has never reached the store

    bool operator==(const FleetSettings&) const = default;
};

struct PolicySettings {
    std::map<std::string, double, std::less<>> tenant_weights{};  // the others weigh 1
    std::vector<BudgetSettings> budgets{};
    std::vector<UpstreamSettings> upstreams{};
    std::vector<RouteSettings> routes{};
    std::optional<FleetSettings> fleet{};  // present in every generation, or in none
    // The time of day less the time that policies are told. With it, gateways that share a service but know
    // nothing of each other run their experiments on it in step.
    Duration clock_offset{};
};

// One instance of a service.
struct EndpointSpec {
    std::string address{};  // its identity: for the gateway, "ip:port", "[ip]:port" or "unix:path"
    std::string host{};     // when not empty, the name that the instance expects to be called by
    std::uint32_t weight = 1;
    std::string name{};  // that the address was looked up by, if any
    // How the driver is to reach it. The policies only compare it: with another, it is another instance.
    std::shared_ptr<const void> transport{};

    auto operator<=>(const EndpointSpec&) const = default;
};

}  // namespace stopbank
