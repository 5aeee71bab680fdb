#include "policy/lag.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace stopbank::policy {
namespace {

// Timers count in milliseconds, so less cannot be told from rounding.
constexpr Duration least_lag = std::chrono::milliseconds(2);
// An attempt meets the lag when it is sent and when its reply is read, and the measure is rough.
constexpr int lags_in_an_attempt = 3;
constexpr std::size_t most_peaks = 32;

// As shares of a call's time. Two waits of half of it leave nothing, so by then an interactive call is all
// but hopeless; at the start of its ramp it still has two fifths to spare.
constexpr std::array<double, background_tier + 1> shedding_from{0.4, 0.3, 0.2, 0.2};
constexpr double shedding_ramp = 0.15;
constexpr double most_shed = 0.95;

}  // namespace

void Lag::note(TimePoint now, Duration waited, bool rested) {
    turn_at_ = progress_at_ = now;
    longest_step_ = {};
    if (rested) witness_ = {};
    if (rested || waited < least_lag) standing_ = {};
    if (waited < least_lag) return;
    remember({now, waited});
    confirm({now, waited});
}

// One read of a multiplexed connection can begin a thousand calls. What this turn has spent on them, their
// replies will cost again. Its longest step is left out, as that may have been a stall.
void Lag::note_progress(TimePoint now) {
    longest_step_ = std::max(longest_step_, now - std::exchange(progress_at_, now));
    standing_ = std::max(standing_, 2 * (now - turn_at_ - longest_step_));
}

void Lag::remember(const Peak& peak) {
    last_at_ = peak.at;
    while (!peaks_.empty() && peaks_.back().length <= peak.length) peaks_.pop_back();
    peaks_.size() < most_peaks ? peaks_.push_back(peak) : void(peaks_.back().at = peak.at);
}

// Several turns may tell of one wait, so only a wait that began after the witness ended is a second.
void Lag::confirm(const Peak& peak) {
    const Duration gap = peak.at - peak.length - witness_.at;
    const bool second = gap >= Duration::zero();
    const Duration witnessed = second ? std::max(witness_.length - gap, Duration::zero()) : witness_.length;
    standing_ = std::min(peak.length, second ? witnessed : standing_);
    if (peak.length > witnessed) witness_ = peak;
}

Duration Lag::explains_since(TimePoint since) const {
    if (since > last_at_) return Duration::zero();
    return lags_in_an_attempt * std::ranges::lower_bound(peaks_, since, {}, &Peak::at)->length;
}

double Lag::share_to_shed(Duration given, Tier tier) const {
    const double excess = to_seconds(standing_) / to_seconds(given) - shedding_from[tier];
    return std::clamp(excess / shedding_ramp, 0.0, most_shed);
}

}  // namespace stopbank::policy
