#include "policy/limit/tracker.hpp"

#include <algorithm>
#include <bit>

namespace stopbank::policy {
namespace {

// The swing is wide enough to show above the noise of a window, and the low phase clears the knee by
// `margin`.
constexpr double least_swing = 1.12;
constexpr double most_swing = 1.3;
constexpr double swing_per_noise = 1.2;
constexpr double margin = 1.05;
constexpr double phase_turnovers = 1.6;  // at least; and at most twice that
constexpr double window_lag = 0.7;       // turnovers
constexpr double shortest_phase_s = 0.004;

// How far throughput may really move from one window to the next, and the most that one window counts for.
constexpr double throughput_drift = 0.06;
constexpr double most_weight = 0.6;
// The target also creeps towards the latency seen, so that gateways come to agree on it.
constexpr double most_creep = 0.02;
// The target settles where the high phase gains this part of what it would with room for all.
constexpr double wanted_gain = 0.05;
constexpr double steering = 0.009;
constexpr double long_descent = 0.16;  // after this much, it speeds up

constexpr double model_noise = 0.07;
constexpr double slower_by = 0.6;      // in the logarithm of stretch
constexpr double room_shows_as = 0.8;  // of the whole swing
constexpr double room_convinced = 3;
constexpr double convinced = 5;  // log-odds of 150 to 1
constexpr double eased_phases = 16;

double swing_for(double throughput, const Baseline& baseline) {
    const double replies = 1.5 * phase_turnovers * throughput * baseline.stretch;
    return std::clamp(1 + swing_per_noise * baseline.spread / std::sqrt(replies), least_swing, most_swing);
}

// One step of a cumulative-sum test of "has moved by `shift`" against "has not".
void add_odds(double& odds, double seen, double shift, double variance) {
    odds = std::max(0.0, odds + shift * (seen - shift / 2) / variance);
}

}  // namespace

Tracker::Tracker(double throughput, const Baseline& baseline, TimePoint now)
    : throughput_(throughput),
      swing_(swing_for(throughput, baseline)),
      target_(baseline.stretch * swing_ * margin) {
    plan_window(baseline, now);
}

bool Tracker::is_high(TimePoint time) const {
    return (time.time_since_epoch().count() & phase_.count()) != 0;
}

double Tracker::limit_in(bool high_phase) const {
    const double low = std::max(1.0, std::min(std::round(centre() / swing_), std::floor(centre())));
    return high_phase ? std::max(low + 1, std::round(centre() * swing_)) : low;
}

double Tracker::expected_stretch(const Window& window, const Baseline& baseline) const {
    return std::max(window.trend.mean_in_flight() / throughput_, baseline.stretch);
}

void Tracker::plan_window(const Baseline& baseline, TimePoint now) {
    const double turnover = target_ * baseline.turnover_work;
    const Duration least = from_seconds(std::max(phase_turnovers * turnover, shortest_phase_s));
    const Duration phase(std::bit_ceil(static_cast<std::uint64_t>(least.count())));
    if (phase != phase_) previous_ = {};
    phase_ = phase;
    const Duration lag = from_seconds(window_lag * turnover);
    const TimePoint middle = now - lag + phase_ / 2;
    window_high_ = is_high(middle);
    window_ends_ = TimePoint(Duration(middle.time_since_epoch().count() & -phase_.count())) + phase_ + lag;
}

bool Tracker::is_complete(const Window& open, TimePoint now) const {
    const bool idle = open.queued_seconds == 0 && open.shed == 0 && open.in_flight() < 0.5;
    return now >= window_ends_ && (open.replies > 0 || idle);
}

Tracker::Verdict Tracker::take(const Window& window, Baseline& baseline, TimePoint now) {
    const bool pressed = window.peak_in_flight >= limit_in(window_high_) &&
                         (window.shed > 0 || window.queued_seconds > window.seconds / 2);
    if (has_eased(window, pressed, baseline)) {
        baseline.in_flight = slack_.throughput() * baseline.stretch;
        return Verdict::needless;
    }
    if (window.replies > 0) {
        ++windows_;
        baseline.learn_mix(window);
        // The first window still has the replies of the search.
        const Verdict verdict = windows_ > 1 ? look_for_change(window, pressed, baseline) : Verdict::tracking;
        if (verdict != Verdict::tracking) return verdict;
        if (pressed) steer(window, baseline);
    }
    previous_ = pressed ? window : Window{};
    plan_window(baseline, now);
    return Verdict::tracking;
}

// A short queue that neither grows nor refuses is a fixed number of callers, who are better off without it.
bool Tracker::has_eased(const Window& window, bool pressed, const Baseline& baseline) {
    const bool short_queue =
        window.peak_demand * window.seconds < std::min(0.05, baseline.deadline / 8) * window.replies;
    // A queue that shrinks may be chance too, and one much longer than the limit would bury the service.
    const bool wanders = window.peak_demand > 4 * centre() && window.peak_demand < 0.9 * slack_.peak_demand;
    const bool steady = slack_.seconds == 0 || (window.peak_demand <= 1.02 * slack_.peak_demand && !wanders);
    if (window.shed == 0 && (!pressed || (short_queue && steady))) {
        slack_ += window;
    } else {
        slack_ = {};
    }
    return slack_.seconds > std::max(eased_phases * to_seconds(phase_), 0.25);
}

Tracker::Verdict Tracker::look_for_change(const Window& window, bool pressed, Baseline& baseline) {
    const double noise = baseline.noise(window);
    const double variance = noise * noise + model_noise * model_noise;
    const double expected = expected_stretch(window, baseline);
    add_odds(slower_, std::log(window.stretch() / std::max(expected, target_)), slower_by, variance);
    // In a low phase there is next to no queue for more room to shorten.
    const double shortfall = std::log(std::min(expected, target_ * swing_) / window.stretch());
    const double quicker_by = room_shows_as * std::log(swing_ * swing_);
    if (window_high_ || shortfall > quicker_by) add_odds(quicker_, shortfall, quicker_by, variance);
    if (!pressed) quicker_ = 0;
    if (slower_ == 0 && quicker_ == 0 && following_ == 0) surprise_ = {};
    surprise_ += window;

    if (slower_ > convinced) {
        // So soon after a search, it is the search that was misled.
        if (windows_ <= 4) baseline.trusted = false;
        return Verdict::lost;
    }
    if (std::max(quicker_, following_) <= room_convinced) return Verdict::tracking;
    const double seen = std::min(surprise_.stretch(), window.stretch() * std::exp(2 * noise));
    if (seen > baseline.stretch / 1.3) return Verdict::room;
    // Calls have become quicker than the baseline, and may be quicker still with fewer in flight.
    baseline.stretch = seen;
    baseline.trusted = false;
    return Verdict::lost;
}

void Tracker::steer(const Window& window, Baseline& baseline) {
    const double weight =
        std::min(most_weight, 1 / (1 + std::pow(baseline.noise(window) / throughput_drift, 2)));
    throughput_ *=
        std::pow(std::clamp(expected_stretch(window, baseline) / window.stretch(), 0.6, 1.6), weight);
    if (previous_.replies > 0)
        compare(window_high_ ? window : previous_, window_high_ ? previous_ : window, baseline);
    target_ *= std::pow(std::clamp(window.stretch() / target_, 0.7, 1.4), std::min(most_creep, weight / 10));
    baseline.stretch = std::clamp(baseline.stretch, target_ / (swing_ * 1.15), target_ / 1.08);
}

// Judges by throughput rather than latency: a full service gives the same in both phases, however the
// windows lag and however it shares itself out.
void Tracker::compare(const Window& high, const Window& low, const Baseline& baseline) {
    // Part of each window's replies are to attempts of the other phase.
    const double span = 0.8 * std::log(limit_in(true) / limit_in(false));
    if (std::log(high.trend.mean_in_flight() / low.trend.mean_in_flight()) < span / 2.5) return;
    const double gain = std::log(high.throughput() / low.throughput()) / span;
    // Each window is compared with both of its neighbours, so it counts half.
    const double variance =
        0.1 + 2 * std::pow(std::hypot(baseline.noise(high), baseline.noise(low)) / span, 2);
    add_odds(following_, gain - 0.25, 0.7, variance);

    const double bound = 3 * std::sqrt(variance);
    const double step =
        steering / variance * std::clamp(gain - std::min(wanted_gain, 0.03 / span), -bound, bound);
    const double haste = std::clamp(descent_ / long_descent, 1.0, 4.0);
    target_ *= std::exp(std::clamp(step * haste, -0.1, 0.1));
    descent_ = std::max(0.0, descent_ - (step < 0 ? step : 3 * step));
}

}  // namespace stopbank::policy
