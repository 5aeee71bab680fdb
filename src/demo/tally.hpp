#pragma once

// What some callers got, as they saw it.

#include <array>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::demo {

enum class Result : std::uint8_t {
    answered,   // by the service, in time
    cached,     // a fallback, marked as one
    refused,    // by the gateway, with a reason
    failed,     // a 5xx of the service's, or a broken connection
    timed_out,  // the caller gave up
};

struct Tally {
    std::array<std::size_t, 5> results{};
    std::vector<Duration> latencies;  // of the answered

    [[nodiscard]] std::size_t of(Result result) const { return results[std::to_underlying(result)]; }
    [[nodiscard]] std::size_t total() const { return std::reduce(results.begin(), results.end()); }

    void add(Result result, Duration latency) {
        ++results[std::to_underlying(result)];
        if (result == Result::answered) latencies.push_back(latency);
    }

    void add(const Tally& other) {
        for (std::size_t index = 0; index < results.size(); ++index) results[index] += other.results[index];
        latencies.append_range(other.latencies);
    }
};

// The same requests, sent both ways.
struct Comparison {
    Tally direct;
    Tally guarded;

    void add(const Comparison& other) {
        direct.add(other.direct);
        guarded.add(other.guarded);
    }
};

}  // namespace stopbank::demo
