#include "plan/clock.hpp"

#include <algorithm>

namespace stopbank::plan {

// As with a real monotonic clock, the start is an arbitrary time.
Clock::Clock(std::optional<Pauses> pauses, Random& random)
    : pauses_(pauses), random_(random.next()), start_(from_seconds(random.between(1e3, 1e6))), now_(start_) {
    if (pauses_) plan_pause();
}

bool Clock::run_next_event() {
    if (events_.empty()) return false;
    const Event event = events_.top();
    events_.pop();
    while (pauses_ && pause_at_ <= event.at) {
        now_ = pause_at_ + from_seconds(to_seconds(pauses_->longest) * random_.fraction());
        plan_pause();
    }
    now_ = std::max(now_, event.at);
    event.target->on_event(event.tag);
    return true;
}

void Clock::plan_pause() {
    if (pauses_) pause_at_ = now_ + poisson_gap(1 / to_seconds(pauses_->mean_gap), random_);
}

}  // namespace stopbank::plan
