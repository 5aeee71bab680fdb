#include "plan/report.hpp"

#include <algorithm>
#include <numeric>

namespace stopbank::plan {

std::uint64_t Tally::refused() const {
    return std::accumulate(refusals.begin(), refusals.end(), std::uint64_t{0});
}

Tally& Tally::operator+=(const Tally& other) {
    offered += other.offered;
    useful += other.useful;
    failed += other.failed;
    silent += other.silent;
    std::ranges::transform(refusals, other.refusals, refusals.begin(), std::plus<>());
    return *this;
}

Tally Moment::total() const {
    Tally sum;
    for (const Tally& stream : streams) sum += stream;
    return sum;
}

Tally Report::total() const {
    Tally sum;
    for (const Moment& moment : timeline) sum += moment.total();
    return sum;
}

double Report::share_of_ideal() const {
    double served = 0;
    double due = 0;
    for (const Share& share : shares) {
        served += std::min(static_cast<double>(share.useful), share.ideal);
        due += share.ideal;
    }
    return due > 0 ? served / due : 1;
}

Duration Report::latency_at(double quantile) const {
    if (latencies.empty()) return {};
    std::vector<Duration> sorted = latencies;
    const auto rank = static_cast<std::ptrdiff_t>(quantile * static_cast<double>(sorted.size() - 1));
    std::ranges::nth_element(sorted, sorted.begin() + rank);
    return sorted[rank];
}

}  // namespace stopbank::plan
