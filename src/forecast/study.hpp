#pragma once

// A scenario file, checked against the configuration that it is to test.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "plan/scenario.hpp"

namespace stopbank::forecast {

struct Span {
    Duration from{};
    Duration until = longest_duration;

    [[nodiscard]] bool holds(Duration time) const { return from <= time && time < until; }
};

// A fault or a change of scale, for the reader of a report.
struct Incident {
    Span span;
    std::string upstream;
    std::string what;
};

// One demand on the requests that some streams send in some span.
struct Objective {
    std::string wording;
    std::vector<std::size_t> streams;
    Span span;
    double share = 1;
    std::optional<Duration> within;
    bool of_useful = false;  // the share is of the useful requests, not of all
};

struct Study {
    plan::Scenario scenario;
    Duration settled{};  // by then every caller has had its answer, and the services stop
    std::vector<Incident> incidents;
    std::vector<Objective> objectives;
    std::vector<std::vector<std::size_t>> objectives_by_stream;
};

// Throws config::Invalid.
Study load_study(const std::filesystem::path& file, const config::Config& config);

}  // namespace stopbank::forecast
