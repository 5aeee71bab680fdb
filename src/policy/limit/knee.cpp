#include "policy/limit/knee.hpp"

#include <algorithm>

namespace stopbank::policy {
namespace {

// A first cut aims a quarter above the knee, so this much over the baseline still confirms it.
constexpr double confirming_rise = 1.35;
constexpr double clear_gain = 1.08;
constexpr double clear_rise = 1.12;

}  // namespace

Knee estimate_knee(const std::vector<Measurement>& measurements, const Baseline& baseline) {
    const Measurement best = std::ranges::max(measurements, {}, &Measurement::sure_throughput);
    const Measurement quickest = std::ranges::min(measurements, {}, &Measurement::sure_stretch);
    const auto [fewest, most] = std::ranges::minmax(measurements, {}, &Measurement::in_flight);

    Knee knee{.throughput = best.throughput() / std::pow(best.doubt, 0.3),
              .fewest = fewest.in_flight,
              .most = most.in_flight};
    knee.floor_seen = best.sure_throughput() > clear_gain * fewest.throughput() * std::sqrt(fewest.doubt);
    const double tolerance = (knee.floor_seen ? 1.1 : confirming_rise) * std::min(1.15, quickest.doubt);
    const bool confirmed = baseline.trusted && quickest.stretch < tolerance * baseline.stretch;
    knee.floor_known = confirmed || knee.floor_seen || fewest.in_flight < 1.5;
    // Too high a stretch costs a little waiting, and too low a one costs throughput.
    knee.stretch = quickest.stretch * std::pow(quickest.doubt, 0.7);
    if (confirmed) knee.stretch = std::min(knee.stretch, baseline.stretch);

    if (most.stretch / most.doubt < clear_rise * knee.stretch || most.in_flight < 1.2 * knee.in_flight())
        return knee;
    knee.full_at = most.in_flight;
    for (const Measurement& each : measurements) {
        if (each.in_flight >= knee.in_flight() && each.stretch > clear_rise * knee.stretch) {
            knee.full_at = std::min(knee.full_at, each.in_flight);
        }
    }
    return knee;
}

}  // namespace stopbank::policy
