#include "policy/limit/baseline.hpp"

#include <algorithm>

namespace stopbank::policy {
namespace {

constexpr double mix_memory = 64;  // replies
constexpr double least_spread = 0.15;

}  // namespace

void Baseline::learn_mix(const Window& window) {
    const double weight = std::min(0.25, window.replies / mix_memory);
    const double work_weight = mean_work > 0 ? weight : 1;
    mean_work = std::lerp(mean_work, window.work / window.replies, work_weight);
    turnover_work = std::lerp(turnover_work, window.work_squared / window.work, work_weight);
    if (window.replies < 2) return;
    const double variance = std::pow(window.spread(), 2) * window.replies / (window.replies - 1);
    spread = std::max(least_spread, std::sqrt(std::lerp(spread * spread, variance, weight)));
}

double Baseline::harmless_wait() const {
    return std::min(0.005, deadline / 100);
}

bool Baseline::is_raised(double attempts) const {
    return attempts > 1.3 * in_flight + 2 * std::sqrt(in_flight) + 1;
}

bool Baseline::is_surge(double attempts) const {
    return attempts > 2 * in_flight + 4 * std::sqrt(in_flight) + 3;
}

bool Baseline::is_flood(const Window& window) const {
    if (!trusted) return false;
    const double expected = arrival_rate() * window.seconds;
    return window.arrived > 1.3 * expected + 2 * std::sqrt(expected) + 1;
}

}  // namespace stopbank::policy
