#pragma once

// The third stage: holds the limit just above the knee, for as long as callers press on it.
//
// The limit is throughput times a target stretch, so it follows a change of capacity within a few turnovers.
// The target is tuned by a standing experiment: the limit swings above and below its centre, and if the high
// phases get more done than the low ones, the target rises; if they do not, it falls. Nothing here rests on
// an old minimum, so neither the limit nor latency can drift.
//
// Phases are a power of two nanoseconds long and aligned to the clock. Gateways whose clocks agree thus swing
// together, and each sees the effect of them all; alone, it would only see that it can take from the others.

#include <cstdint>

#include "policy/limit/knee.hpp"
#include "stopbank/time.hpp"

namespace stopbank::policy {

class Tracker {
public:
    enum class Verdict : std::uint8_t {
        tracking,
        lost,  // the service has changed by more than tracking can follow, and the knee may be lower
        room,  // the knee is well above the limit; see surprise()
        needless,
    };

    Tracker(double throughput, const Baseline& baseline, TimePoint now);

    [[nodiscard]] double limit(TimePoint now) const { return limit_in(is_high(now)); }
    [[nodiscard]] double centre() const { return throughput_ * target_; }
    [[nodiscard]] const Window& surprise() const { return surprise_; }

    [[nodiscard]] bool is_complete(const Window& open, TimePoint now) const;
    Verdict take(const Window& window, Baseline& baseline, TimePoint now);

private:
    [[nodiscard]] bool is_high(TimePoint time) const;
    [[nodiscard]] double limit_in(bool high_phase) const;
    [[nodiscard]] double expected_stretch(const Window& window, const Baseline& baseline) const;
    void plan_window(const Baseline& baseline, TimePoint now);
    bool has_eased(const Window& window, bool pressed, const Baseline& baseline);
    Verdict look_for_change(const Window& window, bool pressed, Baseline& baseline);
    void steer(const Window& window, Baseline& baseline);
    void compare(const Window& high, const Window& low, const Baseline& baseline);

    double throughput_;
    double swing_;
    double target_;
    std::uint64_t windows_ = 0;

    // A window trails its phase by most of a latency, so that it gets the replies to that phase's attempts.
    Duration phase_{};
    TimePoint window_ends_;
    bool window_high_ = false;
    Window previous_;
    Window slack_;

    // Cumulative log-odds: that latency is above the target, that it is below, and that throughput follows
    // the limit. `surprise_` holds the windows since all were zero.
    double slower_ = 0;
    double quicker_ = 0;
    double following_ = 0;
    Window surprise_;
    double descent_ = 0;  // of the target's logarithm, with no sign of the knee
};

}  // namespace stopbank::policy
