#include "plan/instance.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace stopbank::plan {

Instance::Instance(Clock& clock, const Service& service, Clock::Target& replies, std::uint64_t seed)
    : clock_(clock), service_(service), replies_(replies), random_(seed), progress_at_(clock.now()) {}

void Instance::become(const Health& health) {
    catch_up();
    health_ = health;
    sigma_ = std::sqrt(std::log1p(health.spread * health.spread));
    if (health.mode == Mode::down) {
        waiting_.clear();
        running_ = {};
    }
    carry_on();
}

bool Instance::submit(Ticket ticket, double cost) {
    if (health_.mode == Mode::hung) return true;
    if (health_.error_rate > 0 && random_.fraction() < health_.error_rate) return false;
    const std::size_t held = waiting_.size() + running_.size();
    if (health_.max_waiting && held >= std::size_t{health_.workers} + *health_.max_waiting) return false;
    catch_up();
    waiting_.push_back({ticket, cost});
    carry_on();
    return true;
}

void Instance::on_event(std::uint64_t tag) {
    if (TimePoint(Duration(tag)) != alarm_) return;
    alarm_ = never;
    catch_up();
    while (!running_.empty() && running_.top().done_at <= progress_) {
        clock_.schedule(clock_.now() + service_.round_trip, replies_, running_.top().ticket);
        running_.pop();
    }
    carry_on();
}

void Instance::catch_up() {
    progress_ += speed_ * to_seconds(clock_.now() - progress_at_);
    progress_at_ = clock_.now();
}

// Starts what there is room for, and sets the alarm for the first job to finish.
void Instance::carry_on() {
    const bool shares = service_.discipline == Discipline::share;
    while (!waiting_.empty() && health_.mode == Mode::up && (shares || running_.size() < health_.workers)) {
        const double seconds = draw_seconds(waiting_.front().cost) * (shares ? 1 : slowdown());
        running_.push({progress_ + seconds, waiting_.front().ticket});
        waiting_.pop_front();
    }
    if (running_.empty()) return;
    if (shares) speed_ = std::min(1.0, health_.workers / static_cast<double>(running_.size())) / slowdown();
    const double left = std::max(0.0, running_.top().done_at - progress_);
    const TimePoint due = clock_.now() + from_seconds(left / speed_) + Duration(1);  // rounded up
    if (due >= alarm_) return;
    alarm_ = due;
    clock_.schedule(due, *this, due.time_since_epoch().count());
}

double Instance::draw_seconds(double cost) {
    const double radius = std::sqrt(-2 * std::log(1 - random_.fraction()));  // Box-Muller
    const double normal = radius * std::cos(2 * std::numbers::pi * random_.fraction());
    return to_seconds(health_.service_time) * cost * std::exp(sigma_ * normal - sigma_ * sigma_ / 2);
}

double Instance::slowdown() const {
    const auto held = static_cast<double>(waiting_.size() + running_.size());
    return 1 + health_.contention * std::max(0.0, held / health_.workers - 1);
}

}  // namespace stopbank::plan
