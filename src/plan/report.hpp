#pragma once

// What became of a scenario's traffic.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stopbank/refusal.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::plan {

// Requests as their callers saw them, after all of their own tries.
struct Tally {
    std::uint64_t offered = 0;
    std::uint64_t useful = 0;  // a real reply, in time
    std::uint64_t failed = 0;  // the service's own error
    std::uint64_t silent = 0;  // heard nothing before hanging up
    std::array<std::uint64_t, refusal_names.size()> refusals{};

    [[nodiscard]] std::uint64_t refused() const;
    Tally& operator+=(const Tally& other);
    bool operator==(const Tally&) const = default;
};

// One upstream at one time, summed over the replicas.
struct Gauges {
    std::optional<std::uint32_t> limit;  // while every replica has one
    std::uint32_t slots = 0;
    std::uint32_t queued = 0;
};

// One step of the scenario. A request belongs to the step in which it first arrived.
struct Moment {
    std::vector<Tally> streams;
    std::vector<Gauges> services;  // at the end of the step

    [[nodiscard]] Tally total() const;
};

// The streams of one tenant in one class at one service.
struct Share {
    std::string upstream;
    Priority priority = Priority::interactive;
    std::string tenant;
    std::uint64_t useful = 0;
    double ideal = 0;  // what a gateway that knew everything would have served it
};

struct Report {
    std::vector<Moment> timeline;
    std::vector<Share> shares;
    std::vector<Duration> latencies;  // of the useful requests, in no order
    std::uint64_t attempts = 0;       // that reached a service
    std::uint64_t slots_left = 0;     // held or awaited once all was over: anything but 0 is a leak

    [[nodiscard]] Tally total() const;
    // Serving one tenant beyond its due does not make up for starving another.
    [[nodiscard]] double share_of_ideal() const;
    [[nodiscard]] Duration latency_at(double quantile) const;
};

}  // namespace stopbank::plan
