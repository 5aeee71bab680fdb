#include "policy/limit/watch.hpp"

#include <algorithm>

namespace stopbank::policy {
namespace {

constexpr double shortest_window_s =
    0.0005;  // so that a busy upstream is judged a few thousand times a second
constexpr double normal_rise = 1.25;
constexpr double lull_throughput = 0.6;  // of the usual

// The first replies to a cold start are the quickest, so a rise from them means little, unless it is this
// steep with this many in flight.
constexpr double cold_rise = 5;
constexpr double crowd = 32;

// The baseline is an average over this many replies, or this many turnovers if that is more.
constexpr double memory_replies = 300;
constexpr double memory_turnovers = 16;

// The longest that the first replies to a cold start may have taken.
double slowest_so_far(const Window& window) {
    return window.replies > 0 ? window.turnover() * (1 + 3 * window.spread()) : HUGE_VAL;
}

}  // namespace

bool Watch::is_complete(const Window& window, const Baseline& baseline) {
    return window.ended >= 2 && window.seconds >= std::max(baseline.turnover() / 3, shortest_window_s);
}

std::optional<Window> Watch::lull(const Window& open, const Present& present,
                                  const Baseline& baseline) const {
    if (!baseline.is_raised(present.in_flight)) return std::nullopt;
    if (!baseline.trusted) {
        const bool silent = present.in_flight > crowd && present.silence > baseline.harmless_wait() &&
                            present.silence > 2 * slowest_so_far(unsettled_ + open);
        return silent ? std::optional(open) : std::nullopt;
    }
    const bool silent = present.silence > std::max(2 * baseline.turnover(), baseline.harmless_wait());
    if (silent && baseline.is_surge(present.in_flight)) return Window{.seconds = present.silence};

    const Window lull = lull_ + open;
    const double expected = baseline.throughput() * lull.seconds;
    const bool piling_up = present.in_flight > baseline.in_flight + 4 * std::sqrt(baseline.in_flight) + 3 &&
                           lull.seconds > baseline.harmless_wait() && lull.in_flight() > baseline.in_flight;
    const bool failing = lull.ended > 2 * lull.replies + 8;
    const bool few =
        lull.work < lull_throughput * expected - 1.5 * std::sqrt(expected * baseline.turnover_work);
    return piling_up && few && !failing ? std::optional(lull) : std::nullopt;
}

std::optional<Window> Watch::take(const Window& window, const Present& present, Baseline& baseline) {
    unsettled_ += window;
    lull_ += window;
    if (lull_.throughput() > lull_throughput * baseline.throughput() ||
        lull_.in_flight() < baseline.in_flight) {
        lull_ = {};
    }
    if (unsettled_.mostly_overdue()) return unsettled_;
    if (window.replies == 0) return std::nullopt;

    if (!baseline.trusted || !baseline.is_raised(present.in_flight)) baseline.learn_mix(window);
    if (is_slow(window, present, baseline)) return unsettled_;
    if (baseline.trusted) {
        follow(window, baseline);
    } else {
        get_acquainted(baseline);
    }
    return std::nullopt;
}

bool Watch::is_slow(const Window& latest, const Present& present, const Baseline& baseline) const {
    const bool harmful =
        baseline.wait(latest) > baseline.harmless_wait() || latest.pushed_back > latest.replies / 2;
    if (!harmful || !baseline.is_raised(present.in_flight)) return false;

    // In a surge every moment counts, and a queue shows first in the cheapest calls.
    const auto risen = [&](const Window& window) {
        const double rise = std::log(window.trend.mean_stretch() / baseline.stretch);
        return rise > 0.15 + 1.5 * baseline.spread / std::sqrt(window.replies);
    };
    if (baseline.trusted && baseline.is_surge(present.in_flight) && (risen(latest) || risen(unsettled_)))
        return true;
    const bool proven = unsettled_.trend.shows_queue();
    if (!proven && !baseline.trusted && present.in_flight < crowd) return false;
    const double alarming = proven ? 1.5 : baseline.trusted ? 2 : cold_rise;
    return latest.stretch() > alarming * baseline.stretch &&
           std::log(unsettled_.stretch() / baseline.stretch) > 0.15 + 2.5 * baseline.noise(unsettled_);
}

// The wider the spread of latency, the longer its tail takes to show.
void Watch::get_acquainted(Baseline& baseline) {
    const double variance = std::pow(unsettled_.spread(), 2);
    if (unsettled_.turnovers() < 4 + 8 * variance || unsettled_.replies < 10 + 40 * variance) return;
    const double stretch = unsettled_.settled_stretch(baseline.spread);
    if (!unsettled_.trend.shows_queue() || stretch < normal_rise * baseline.stretch) {
        baseline.stretch = stretch;
        baseline.in_flight = unsettled_.in_flight();
        baseline.trusted = true;
        baseline.learned_from = unsettled_.replies / 2;
    }
    unsettled_ = {};
}

// Higher latency becomes the baseline only where it does not depend on the attempts in flight. Otherwise a
// queue that grew slowly enough would be learned as normal.
void Watch::follow(const Window& latest, Baseline& baseline) {
    const double rise = unsettled_.stretch() / baseline.stretch;
    const bool over = std::min(rise, latest.stretch() / baseline.stretch) < normal_rise;
    const bool new_normal = !over && unsettled_.turnovers() > 8 && unsettled_.trend.shows_room();
    const bool noise =
        over && (rise < normal_rise + 2 * baseline.noise(unsettled_) || !unsettled_.trend.shows_queue());
    if (new_normal || noise) {
        const double memory =
            new_normal ? 0 : std::max(memory_replies, memory_turnovers * baseline.in_flight);
        baseline.learned_from = std::min(baseline.learned_from, memory) + unsettled_.effective_replies();
        const double weight = unsettled_.effective_replies() / baseline.learned_from;
        baseline.stretch = std::lerp(baseline.stretch, unsettled_.stretch(), weight);
        baseline.in_flight = std::lerp(baseline.in_flight, unsettled_.latency / unsettled_.seconds, weight);
    }
    if (over || new_normal || unsettled_.turnovers() > 256) unsettled_ = {};
}

}  // namespace stopbank::policy
