#pragma once

// How much work a scenario comes to, so that one too large is refused before it runs.

#include "config/config.hpp"
#include "config/reader.hpp"
#include "plan/scenario.hpp"

namespace stopbank::forecast {

class Workload {
public:
    explicit Workload(const plan::Scenario& scenario) : scenario_(scenario) {}

    void add(const plan::Stream& stream, const config::Route& route);
    // Reports each limit that is passed as a fault of the file.
    void check(const config::Mapping& top, double instances) const;

    // The longest that any caller or job waits for its end.
    [[nodiscard]] Duration longest_patience() const { return longest_patience_; }

private:
    void add_jobs(const config::Route& route, double jobs, std::uint64_t bytes);

    const plan::Scenario& scenario_;
    Duration longest_patience_{};
    double requests_ = 0;
    double outstanding_ = 0;
};

}  // namespace stopbank::forecast
