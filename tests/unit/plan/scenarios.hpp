#pragma once

#include <chrono>
#include <vector>

#include "plan/report.hpp"
#include "plan/scenario.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::plan {

using namespace std::chrono_literals;

inline PolicySettings defaults(Duration deadline = 1s) {
    return {.upstreams = {{.name = "service"}},
            .routes = {
                {.name = "api", .upstream = "service", .deadline = deadline},
                {.name = "slow", .upstream = "service", .deadline = deadline},
                {.name = "bulk", .upstream = "service", .deadline = deadline, .priority = Priority::bulk}}};
}

inline PolicySettings unprotected() {
    PolicySettings settings = defaults();
    settings.upstreams[0].adaptive = false;
    settings.routes[0].retry.attempts = 1;
    settings.routes[0].breaker = NoBreaker{};
    return settings;
}

inline Stream steady(double per_second) {
    return {.route = "api", .rate = {{.value = per_second}}};
}

inline Scenario one_service(Duration length, std::vector<Stream> streams,
                            const std::vector<Health>& instances) {
    Service service{.upstream = "service"};
    for (const Health& health : instances) service.instances.push_back({{.value = health}});
    return {.length = length, .services = {service}, .streams = std::move(streams)};
}

inline Tally total_from(const Report& report, std::size_t first_step) {
    Tally sum;
    for (std::size_t step = first_step; step < report.timeline.size(); ++step)
        sum += report.timeline[step].total();
    return sum;
}

inline double ratio(std::uint64_t part, std::uint64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace stopbank::plan
