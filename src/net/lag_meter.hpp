#pragma once

// Measures how long a loop's events wait for it, whether the thread is busy, throttled or stopped.
//
// An event waits out the turn before its own, and any time by which a sleep overruns. When more are ready
// than one turn takes, it also waits its place in the kernel's list; a marker sent through that list times
// it.

#include <sys/eventfd.h>

#include <algorithm>

#include "net/descriptor.hpp"
#include "stopbank/time.hpp"

namespace stopbank::net {

class LagMeter {
public:
    // One call of epoll_wait.
    struct Sleep {
        TimePoint began;
        Duration allowed{};
        TimePoint ended;
        int events = 0;
        bool left_some = false;
    };

    explicit LagMeter(TimePoint now) : turn_at_(now), active_at_(now) {}

    // For the loop to watch, edge-triggered, and to report with `on_marker`.
    [[nodiscard]] int marker() const { return marker_.get(); }
    void on_marker() { last_lap_ = turn_at_ - std::exchange(marked_at_, never); }

    // Only a sleep with an end can be seen to overrun. The ends grow apart while nothing happens.
    [[nodiscard]] TimePoint next_look() const {
        return turn_at_ + std::max<Duration>(shortest_look, (turn_at_ - active_at_) / 8);
    }

    void begin_turn(const Sleep& sleep) {
        const Duration slept = sleep.ended - sleep.began;
        waited_ = sleep.began - turn_at_ + std::max(slept - sleep.allowed, Duration::zero());
        rested_ = std::min(slept, sleep.allowed) >= shortest_rest && sleep.events <= few_events;
        left_some_ = sleep.left_some;
        lost_ += waited_;
        turn_at_ = sleep.ended;
        if (sleep.events > 0) active_at_ = turn_at_;
        if (sleep.left_some && marked_at_ == never) {
            marked_at_ = turn_at_;
            eventfd_write(marker_.get(), 1);
        }
        if (marked_at_ == never) last_lap_ = {};
        waited_ = std::max({waited_, last_lap_, turn_at_ - std::min(marked_at_, turn_at_)});
    }

    // How long the events of this turn may have waited.
    [[nodiscard]] Duration waited() const { return waited_; }
    // The sum of all its turns and overruns.
    [[nodiscard]] Duration lost() const { return lost_; }
    // More events were ready than this turn takes.
    [[nodiscard]] bool left_some() const { return left_some_; }
    // Before this turn, the thread had nothing to do.
    [[nodiscard]] bool rested() const { return rested_; }

private:
    // Longer than the kernel's tick, so that the sleep needs no change to the hardware's timer.
    static constexpr Duration shortest_look = std::chrono::milliseconds(10);
    // A sleep that ends with many events was more likely another thread's turn on the core.
    static constexpr Duration shortest_rest = std::chrono::milliseconds(1);
    static constexpr int few_events = 4;

    Descriptor marker_{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")};
    TimePoint turn_at_;
    TimePoint active_at_;
    TimePoint marked_at_ = never;  // while the marker is on its way
    Duration last_lap_{};
    Duration waited_{};
    Duration lost_{};
    bool rested_ = false;
    bool left_some_ = false;
};

}  // namespace stopbank::net
