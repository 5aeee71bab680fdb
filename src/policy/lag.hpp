#pragma once

// How late one thread is with its own work: what that excuses, and how much it should refuse.
//
// A request waits for the thread twice, to be read and to have its reply read. `peaks_` is in order of time
// and of falling length, so its first entry since any moment is the worst since then.

#include <vector>

#include "stopbank/detail/call_parts.hpp"
#include "stopbank/time.hpp"

namespace stopbank::policy {

class Lag {
public:
    // As Lane::begin_turn and continue_turn.
    void note(TimePoint now, Duration waited, bool rested);
    void note_progress(TimePoint now);

    // Whether the thread may itself have lost much of the time `elapsed`, which began at `since`.
    [[nodiscard]] bool clouds(TimePoint since, Duration elapsed) const {
        return since <= last_at_ && explains_since(since) >= elapsed;
    }
    // The longest such time.
    [[nodiscard]] Duration explains_since(TimePoint since) const;
    // Zero unless it was as late twice running, with no rest between: one stall is no shortage.
    [[nodiscard]] Duration standing() const { return standing_; }
    // Of new calls that have the time `given`. Never all, so that no refusal locks itself in.
    [[nodiscard]] double share_to_shed(Duration given, Tier tier) const;

private:
    struct Peak {
        TimePoint at;
        Duration length{};
    };

    void remember(const Peak& peak);
    void confirm(const Peak& peak);

    TimePoint last_at_ = TimePoint::min();
    Duration standing_{};
    TimePoint turn_at_;
    TimePoint progress_at_;
    Duration longest_step_{};  // of this turn
    Peak witness_;             // what the next lag must match, less the time between the two
    std::vector<Peak> peaks_;
};

}  // namespace stopbank::policy
