#pragma once

// What became of the requests that finished in some span of time. Its counts wrap around, which leaves the
// difference of two readings right.

#include <array>
#include <cstdint>
#include <optional>

#include "gateway/stats.hpp"

namespace stopbank::admin {

struct Activity {
    std::array<std::uint32_t, gateway::outcome_names.size()> outcomes{};
    std::array<std::uint32_t, refusal_names.size()> refusals{};
    std::array<std::uint32_t, gateway::Spectrum::size> latencies{};

    // Since the counters began.
    static Activity read(const gateway::RouteStats& stats);
    static std::uint32_t read_requests(const gateway::RouteStats& stats);

    [[nodiscard]] std::uint32_t requests() const;
    [[nodiscard]] std::uint32_t of(gateway::Outcome outcome) const {
        return outcomes[std::to_underlying(outcome)];
    }
    // In seconds, of the useful replies, if there were any. `rank` is from 0 to 1.
    [[nodiscard]] std::optional<double> percentile(double rank) const;

    Activity& operator+=(const Activity& other);
    Activity& operator-=(const Activity& other);
};

}  // namespace stopbank::admin
