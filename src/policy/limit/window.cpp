#include "policy/limit/window.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace stopbank::policy {
namespace {

// A steeper rise is a mix of calls from before and after a change of pace.
constexpr double steepest_queue = 4;

}  // namespace

Trend& Trend::operator+=(const Trend& other) {
    count_ += other.count_;
    x_ += other.x_;
    y_ += other.y_;
    xx_ += other.xx_;
    xy_ += other.xy_;
    yy_ += other.yy_;
    return *this;
}

Trend::Elasticity Trend::elasticity() const {
    const double xx = count_ < 6 ? 0 : xx_ - x_ * x_ / count_;
    if (xx < 1) return {0, std::numeric_limits<double>::infinity()};
    const double xy = xy_ - x_ * y_ / count_;
    const double unexplained = std::max(0.0, yy_ - y_ * y_ / count_ - xy * xy / xx);
    // Dividing by count - 4 gives the variance of Student's t, which allows for a small sample.
    return {xy / xx * x_ / y_, std::sqrt(unexplained / (count_ - 4) / xx) * x_ / y_};
}

// The bars are well under 1, since a growing queue hides its longest waits: they have yet to end.
bool Trend::shows_queue() const {
    const auto [value, error] = elasticity();
    return value - 3 * error > 0.15 && value - error < steepest_queue;
}

bool Trend::suggests_queue() const {
    constexpr double suggestive = 0.2;
    const auto [value, error] = elasticity();
    return value - 1.5 * error > suggestive && value - error < steepest_queue;
}

bool Trend::shows_room() const {
    const auto [value, error] = elasticity();
    return value + 2 * error < 0.4;
}

Window& Window::operator+=(const Window& other) {
    seconds += other.seconds;
    occupancy += other.occupancy;
    queued_seconds += other.queued_seconds;
    peak_in_flight = std::max(peak_in_flight, other.peak_in_flight);
    peak_demand = std::max(peak_demand, other.peak_demand);
    arrived += other.arrived;
    shed += other.shed;
    ended += other.ended;
    ended_latency += other.ended_latency;
    overdue += other.overdue;
    time_used += other.time_used;
    pushed_back += other.pushed_back;
    replies += other.replies;
    latency += other.latency;
    work += other.work;
    latency_squared += other.latency_squared;
    latency_by_work += other.latency_by_work;
    work_squared += other.work_squared;
    trend += other.trend;
    return *this;
}

bool Window::mostly_overdue() const {
    return overdue >= 8 && overdue > 0.75 * ended;
}

// The age of an unfinished call counts for nothing if all calls take equally long, and in full if their times
// are exponential; the weight in between cancels the bias of the two, by renewal theory. The ceiling is for a
// shift towards dear calls, whose age would count although their work does not.
double Window::settled_stretch(double spread) const {
    const double weight = std::min(1.0, 2 * spread * spread / (1 + spread * spread));
    return (latency + std::clamp(weight * (occupancy - ended_latency), 0.0, 0.6 * spread * latency)) / work;
}

double Window::spread() const {
    const double mean = stretch();
    const double scatter = latency_squared - 2 * mean * latency_by_work + mean * mean * work_squared;
    return std::sqrt(std::max(0.0, scatter) / work_squared) / mean;
}

}  // namespace stopbank::policy
