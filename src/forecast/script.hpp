#pragma once

// The services of a scenario file as written, before they become a schedule for each instance.

#include <optional>
#include <vector>

#include "forecast/study.hpp"

namespace stopbank::forecast {

// The members that are present replace those of a Health.
struct Condition {
    std::optional<std::uint32_t> workers;
    std::optional<Duration> latency;
    std::optional<double> errors;
    std::optional<plan::Mode> mode;

    void apply_to(plan::Health& health) const;
    [[nodiscard]] std::string wording() const;
};

struct Fault {
    Span span;
    std::vector<std::uint32_t> instances;  // counted from 1; empty: all
    Condition condition;
};

struct Autoscaler {
    std::uint32_t max_instances = 0;
    Duration delay{};
    double target = 0.7;  // the share of capacity that it aims to use
};

struct ServiceScript {
    plan::Service service;  // without its instances
    std::uint32_t instances = 1;
    plan::Health health;
    std::optional<Autoscaler> autoscaler;
    std::vector<Fault> faults;
    std::vector<const plan::Stream*> streams;

    [[nodiscard]] std::uint32_t most_instances() const {
        return autoscaler ? autoscaler->max_instances : instances;
    }
};

// Adds the service and its incidents to a study whose length and `settled` are known.
void stage(const ServiceScript& script, Study& study);

// A rate that other rates replace for a while. Where spans overlap, the one that starts later holds.
plan::Schedule<double> rate_schedule(double usual, std::vector<std::pair<Span, double>> changes,
                                     Duration length);

}  // namespace stopbank::forecast
