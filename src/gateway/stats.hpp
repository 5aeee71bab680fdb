#pragma once

// Each worker counts in memory of its own, and a reader adds them up. Stats are kept by name across reloads.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "stopbank/refusal.hpp"
#include "stopbank/time.hpp"

namespace stopbank::gateway {

// How a request ended. Every request has exactly one.
enum class Outcome : std::uint8_t {
    useful,    // the upstream's own reply, not a 5xx, whole
    error,     // the upstream's own 5xx
    fallback,  // a cached or static answer
    refused,
    cancelled,   // the caller left
    broken,      // the reply began, and the upstream failed or either side stalled
    redirected,  // to HTTPS
};

inline constexpr auto outcome_names = std::to_array<std::string_view>(
    {"useful", "error", "fallback", "refused", "cancelled", "broken", "redirected"});

enum class Fallback : std::uint8_t { cache, fixed };

inline constexpr auto fallback_names = std::to_array<std::string_view>({"cache", "static"});

// One thread writes; any may read.
template <class Number>
class BasicCounter {
public:
    void add(Number amount = 1) { value_.store(get() + amount, std::memory_order_relaxed); }
    [[nodiscard]] Number get() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<Number> value_ = 0;
};

using Counter = BasicCounter<std::uint64_t>;

template <const auto& bounds>
struct Histogram {
    static constexpr const auto& upper_bounds = bounds;

    void observe(std::uint64_t value) {
        buckets[std::ranges::lower_bound(bounds, value) - bounds.begin()].add();
        sum.add(value);
    }

    Counter sum;
    std::array<Counter, bounds.size() + 1> buckets;
};

inline constexpr auto microsecond_bounds =
    std::to_array<std::uint64_t>({250, 500, 1'000, 2'500, 5'000, 10'000, 25'000, 50'000, 100'000, 250'000,
                                  500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000, 30'000'000});
inline constexpr auto attempt_bounds = std::to_array<std::uint64_t>({1, 2, 3, 5});

// Microseconds, in four buckets to each doubling, up to two minutes. It is for percentiles of the last few
// seconds, so its counters may wrap.
struct Spectrum {
    static constexpr std::size_t size = 88;
    static constexpr std::uint64_t step = 16;  // the width of the narrowest buckets

    static constexpr std::size_t bucket_of(std::uint64_t value) {
        const std::uint64_t steps = value / step;
        const auto doublings = static_cast<std::size_t>(std::bit_width(steps / 8));
        return std::min(4 * doublings + (steps >> doublings), size - 1);
    }
    static constexpr std::uint64_t start_of(std::size_t bucket) {
        return step * (bucket < 4 ? bucket : (4 + bucket % 4) << (bucket / 4 - 1));
    }

    std::array<BasicCounter<std::uint32_t>, size> buckets;
};

inline std::uint64_t microseconds(Duration duration) {
    return static_cast<std::uint64_t>(std::max(duration, Duration::zero()) / std::chrono::microseconds(1));
}

using OutcomeCounts = std::array<Counter, outcome_names.size()>;

struct RouteCounts {
    Counter admitted;
    OutcomeCounts outcomes;
    Counter objective_met;
    Counter objective_missed;
    Counter deadline_misses;
    std::array<Counter, fallback_names.size()> fallbacks;
    std::array<Counter, refusal_names.size()> refusals;  // those that a fallback softened too
    Spectrum latency;                                    // of the useful replies, from arrival to the head
};

struct UpstreamCounts {
    Histogram<attempt_bounds> attempts;  // per request that made any
    Histogram<microsecond_bounds> latency;
    Histogram<microsecond_bounds> time_left;
    Histogram<microsecond_bounds> queue_wait;  // of the requests that waited
    Counter connect_failures;
};

template <class Counts>
class PerWorker {
public:
    explicit PerWorker(std::size_t workers) : shares_(workers) {}

    [[nodiscard]] std::size_t size() const { return shares_.size(); }
    Counts& of(std::size_t worker) { return shares_[worker].counts; }

    // `pick` chooses one counter of the counts.
    template <class Pick>
    [[nodiscard]] std::uint64_t total(Pick pick) const {
        std::uint64_t sum = 0;
        for (const Share& share : shares_) sum += std::invoke(pick, share.counts).get();
        return sum;
    }

private:
    struct alignas(64) Share {
        Counts counts;
    };
    std::vector<Share> shares_;
};

using RouteStats = PerWorker<RouteCounts>;
class UpstreamStats : public PerWorker<UpstreamCounts> {
public:
    using PerWorker::PerWorker;

    // A fixed text.
    void note_connect_failure(const char* cause) { connect_failure_ = cause; }
    [[nodiscard]] const char* last_connect_failure() const { return connect_failure_; }

private:
    std::atomic<const char*> connect_failure_ = nullptr;
};
using TenantStats = PerWorker<OutcomeCounts>;

}  // namespace stopbank::gateway
