#include "admin/activity.hpp"

#include <numeric>

namespace stopbank::admin {
namespace {

using gateway::RouteCounts;
using gateway::Spectrum;

template <std::size_t size, class Pick>
void read_all(std::array<std::uint32_t, size>& counts, const gateway::RouteStats& stats, Pick pick) {
    for (std::size_t index = 0; index < size; ++index) {
        counts[index] = static_cast<std::uint32_t>(
            stats.total([&](const RouteCounts& all) -> auto& { return std::invoke(pick, all)[index]; }));
    }
}

template <class Operation>
Activity& combine(Activity& into, const Activity& other, Operation operation) {
    const auto each = [&](auto member) {
        std::ranges::transform(into.*member, other.*member, (into.*member).begin(), operation);
    };
    each(&Activity::outcomes);
    each(&Activity::refusals);
    each(&Activity::latencies);
    return into;
}

std::uint32_t sum(const auto& counts) {
    return std::reduce(counts.begin(), counts.end());
}

}  // namespace

Activity Activity::read(const gateway::RouteStats& stats) {
    Activity activity;
    read_all(activity.outcomes, stats, &RouteCounts::outcomes);
    read_all(activity.refusals, stats, &RouteCounts::refusals);
    read_all(activity.latencies, stats, [](const RouteCounts& all) -> auto& { return all.latency.buckets; });
    return activity;
}

std::uint32_t Activity::read_requests(const gateway::RouteStats& stats) {
    decltype(outcomes) counts{};
    read_all(counts, stats, &RouteCounts::outcomes);
    return sum(counts);
}

std::uint32_t Activity::requests() const {
    return sum(outcomes);
}

std::optional<double> Activity::percentile(double rank) const {
    constexpr double per_second = 1e6;
    double ahead = rank * sum(latencies);
    for (std::size_t bucket = 0; bucket < latencies.size(); ahead -= latencies[bucket++]) {
        if (latencies[bucket] == 0 || latencies[bucket] < ahead) continue;
        const auto start = static_cast<double>(Spectrum::start_of(bucket));
        const auto end = static_cast<double>(Spectrum::start_of(bucket + 1));
        return (start + (end - start) * ahead / latencies[bucket]) / per_second;
    }
    return std::nullopt;
}

Activity& Activity::operator+=(const Activity& other) {
    return combine(*this, other, std::plus());
}

Activity& Activity::operator-=(const Activity& other) {
    return combine(*this, other, std::minus());
}

}  // namespace stopbank::admin
