#pragma once

// What the demo plays: the service, its callers, the gateway's file and the acts.

#include <array>
#include <chrono>
#include <cstddef>
#include <string_view>

#include "stopbank/time.hpp"

namespace stopbank::demo {

// Small enough that a flood of it needs about 3,000 descriptors and a fraction of one core.
inline constexpr std::size_t instance_count = 3;
inline constexpr unsigned workers_per_instance = 4;
inline constexpr Duration mean_work = std::chrono::milliseconds(30);
inline constexpr std::size_t backlog_per_instance = 128;  // a common default of listen(2) and thread pools
inline constexpr auto capacity =
    static_cast<unsigned>(instance_count * workers_per_instance * std::chrono::seconds(1) / mean_work);

inline constexpr Duration patience = std::chrono::milliseconds(500);

// The placeholder takes the endpoints.
inline constexpr std::string_view gateway_file = R"(
listen: 127.0.0.1:0
admin: 127.0.0.1:0
workers: 1
tenant: {{header: X-Tenant}}
flags: {{search-maintenance: false}}
upstreams:
  shop:
    endpoints: [{}]
routes:
  - {{path: /catalog, upstream: shop, deadline: 450ms, fallback: {{cache: {{shared: true}}}}}}
  - {{path: /search, upstream: shop, deadline: 450ms, when_flag: {{search-maintenance: refuse}}}}
  - {{path: /orders, upstream: shop, deadline: 450ms, objective: {{useful: 99%, within: 300ms}}}}
)";

struct Errand {
    std::string_view method;
    std::string_view target;
};

// Each is as likely as any other.
inline constexpr auto errands = std::to_array<Errand>(
    {{"GET", "/catalog"}, {"GET", "/catalog"}, {"GET", "/search"}, {"GET", "/search"}, {"POST", "/orders"}});
inline constexpr auto quiet_tenants = std::to_array<std::string_view>({"alder", "birch", "cedar", "elm"});
inline constexpr std::string_view noisy_tenant = "crawler";
inline constexpr Errand noisy_errand{"GET", "/search"};

struct Act {
    std::string_view title;
    unsigned parts = 0;       // of the whole play's time
    unsigned quiet_rate = 0;  // requests a second, from the quiet tenants together
    unsigned noisy_rate = 0;
    std::size_t instances_down = 0;
};

inline constexpr unsigned calm_rate = capacity / 2;

inline constexpr auto acts = std::to_array<Act>({
    {"Calm", 4, calm_rate},
    {"A flood", 9, 3 * capacity},
    {"The flood has passed", 3, calm_rate},
    {"One tenant floods", 8, calm_rate, 2 * capacity},
    {"It has stopped", 3, calm_rate},
    {"One instance dies", 4, calm_rate, 0, 1},
    {"The whole service is down", 4, calm_rate, 0, instance_count},
    {"It is back", 5, calm_rate},
});

}  // namespace stopbank::demo
