#pragma once

// One study run twice with the same arrivals: through the configuration, and through a plain proxy.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "forecast/depot.hpp"
#include "forecast/outline.hpp"
#include "forecast/study.hpp"
#include "plan/report.hpp"

namespace stopbank::forecast {

// Latencies, each to within about 1%.
class Histogram {
public:
    void add(Duration latency);
    // In seconds, to three digits. Absent while it is empty.
    [[nodiscard]] std::optional<double> at(double quantile) const;

private:
    std::vector<std::uint32_t> counts_;
    std::uint64_t total_ = 0;
};

// A Tally by what it means to the caller.
struct Outcomes {
    explicit Outcomes(const plan::Tally& tally);

    [[nodiscard]] double share(double part) const { return offered > 0 ? part / offered : 0; }

    double offered;
    double useful;
    double unanswered;  // the deadline passed, or the caller hung up
    double failed;      // the service's error, or none of it could be reached
    double refused;     // turned away, with nothing done
};

struct Verdict {
    std::uint64_t counted = 0;
    std::uint64_t good = 0;

    [[nodiscard]] double share() const {
        return counted > 0 ? static_cast<double>(good) / static_cast<double>(counted) : 0;
    }
    // With nothing to count, nothing has been shown.
    [[nodiscard]] bool meets(const Objective& objective) const;
};

struct Side {
    const char* name;
    plan::Report report;
    Histogram latency;  // without jobs, as is the next
    std::vector<Histogram> latency_by_step;
    std::vector<Histogram> latency_by_stream;
    std::vector<Verdict> verdicts;  // by objective
    std::vector<BacklogFigures> backlogs;

    [[nodiscard]] plan::Tally of_stream(std::size_t index) const;
};

struct Forecast {
    std::string file;
    std::string scenario_file;
    std::uint64_t seed = 1;
    Study study;
    std::vector<std::string> not_modelled;
    std::array<Side, 2> sides{{{"protected"}, {"unprotected"}}};

    [[nodiscard]] bool objectives_met() const;
};

// Throws config::Invalid.
Forecast make_forecast(const std::string& file, const std::string& scenario_file, std::uint64_t seed);

}  // namespace stopbank::forecast
