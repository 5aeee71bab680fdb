#pragma once

// Virtual time. Events run in order of time, then of scheduling, so a run repeats exactly.
// None is ever cancelled: a target tells a stale event by its tag.

#include <cmath>
#include <cstdint>
#include <optional>
#include <queue>
#include <vector>

#include "plan/scenario.hpp"
#include "stopbank/random.hpp"

namespace stopbank::plan {

// The wait for the next event of a Poisson process.
inline Duration poisson_gap(double per_second, Random& random) {
    return from_seconds(-std::log(1 - random.fraction()) / per_second);
}

class Clock {
public:
    class Target {
    public:
        virtual void on_event(std::uint64_t tag) = 0;

    protected:
        ~Target() = default;
    };

    Clock(std::optional<Pauses> pauses, Random& random);

    [[nodiscard]] TimePoint now() const { return now_; }
    [[nodiscard]] TimePoint start() const { return start_; }
    [[nodiscard]] Duration elapsed() const { return now_ - start_; }

    void schedule(TimePoint at, Target& target, std::uint64_t tag = 0) {
        events_.push({at, scheduled_++, &target, tag});
    }

    // False when there is none.
    bool run_next_event();

private:
    struct Event {
        TimePoint at;
        std::uint64_t order;
        Target* target;
        std::uint64_t tag;

        bool operator>(const Event& other) const {
            return at != other.at ? at > other.at : order > other.order;
        }
    };

    void plan_pause();

    std::optional<Pauses> pauses_;
    Random random_;
    TimePoint start_;
    TimePoint now_;
    TimePoint pause_at_ = never;
    std::uint64_t scheduled_ = 0;
    std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
};

}  // namespace stopbank::plan
