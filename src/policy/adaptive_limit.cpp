#include "policy/adaptive_limit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stopbank::policy {
namespace {

using End = AttemptSample::End;

// A clock that is read once a turn makes some calls seem to take no time.
constexpr double least_latency_s = 1e-6;
constexpr double peak_memory_s = 0.25;
constexpr double most_limit = 1e9;
constexpr double stuck_turnovers = 4;

}  // namespace

void AdaptiveLimit::record(const AttemptSample& sample) {
    heard_ = heard_ || sample.end != End::unanswered;
    baseline_.deadline = to_seconds(sample.allowed);
    if (stuck_ > 0 && sample.sent < stuck_by_) {
        --stuck_;
        return;
    }
    if (sample.end == End::answered) answers_owed_ -= std::min(answers_owed_, 1U);
    const std::uint32_t in_flight = sample.in_flight - std::min(stuck_, sample.in_flight - 1);
    // One that had its slot before the step may have been sent just after.
    if (measured_from_ && (sample.sent < *measured_from_ || in_flight > limit_)) {
        stale_ = std::max(0.0, stale_ - 1);
        return;
    }
    const double latency = std::max(to_seconds(sample.latency), least_latency_s);
    turn_.ended += 1;
    turn_.ended_latency += latency;
    turn_.overdue += latency > 0.9 * baseline_.deadline ? 1 : 0;
    turn_.time_used += latency / baseline_.deadline;
    turn_.pushed_back += sample.end == End::pushed_back ? 1 : 0;
    if (sample.end != End::answered) return;
    turn_.add_reply(latency, work_.weigh(sample.route, sample.tenant, latency, present_stretch_), in_flight);
}

void AdaptiveLimit::update(TimePoint now, UpstreamLoad load) {
    // The count is forgotten in the end, since a lagging thread's samples never come here.
    const bool counted = stuck_ > 0 && to_seconds(now - stuck_by_) < baseline_.deadline;
    stuck_ = counted ? std::min(stuck_, load.in_flight) : 0;
    load.in_flight -= stuck_;
    const Present present = account_for(now, load);
    if (std::holds_alternative<Watch>(stage_)) brake_.update(turn_, present, baseline_);
    window_ += std::exchange(turn_, {});
    std::visit([&](auto& stage) { advance(stage, present); }, stage_);

    const std::optional<double> wanted = wanted_limit();
    limit_.reset();
    if (wanted) limit_ = static_cast<std::uint32_t>(std::clamp(*wanted, 1.0, most_limit));
    if (is_stuck(present)) {
        stuck_ = std::exchange(load_.in_flight, 0);
        stuck_by_ = now_;
        stale_ = 0;
        answers_owed_ = *limit_;
    }
}

// A hung endpoint can hold more attempts than a cut leaves room for, while the other endpoints stand idle.
bool AdaptiveLimit::is_stuck(const Present& present) const {
    if (stuck_ > 0 || answers_owed_ > 0 || !baseline_.trusted) return false;
    if (!limit_ || present.in_flight <= *limit_ || load_.queued == 0) return false;
    const double turnover = present_stretch_ * baseline_.turnover_work;
    return present.silence > std::max(baseline_.harmless_wait(), stuck_turnovers * turnover);
}

std::optional<double> AdaptiveLimit::wanted_limit() const {
    if (const auto* search = std::get_if<Search>(&stage_)) return search->limit();
    if (const auto* tracker = std::get_if<Tracker>(&stage_)) return tracker->limit(now_ + clock_offset_);
    return brake_.limit();
}

bool AdaptiveLimit::may_leap() const {
    const auto* search = std::get_if<Search>(&stage_);
    return search != nullptr ? search->may_leap() : std::holds_alternative<Watch>(stage_);
}

// Threads read their clocks at different moments, so `now` may be a little behind the last one.
Present AdaptiveLimit::account_for(TimePoint now, const UpstreamLoad& load) {
    if (!std::exchange(started_, true)) now_ = now;
    const double elapsed = now > now_ ? to_seconds(now - std::exchange(now_, now)) : 0;
    const double in_flight = load.in_flight;
    const double demand = in_flight + load.queued;
    const double demand_before = static_cast<double>(load_.in_flight) + load_.queued;
    // A limit that rose at the last update let waiters in just after it.
    const double held = load_.queued > 0 && load.in_flight == limit_
                            ? std::max<double>(in_flight, load_.in_flight)
                            : load_.in_flight;

    const bool draining = measured_from_ && load_.in_flight > limit_;
    turn_.seconds = draining ? 0 : elapsed;
    turn_.occupancy = elapsed * std::max(0.0, held - stale_);
    turn_.queued_seconds = load_.queued > 0 ? elapsed : 0;
    turn_.peak_in_flight = draining ? 0 : std::max(held, in_flight);
    turn_.peak_demand = demand;
    turn_.shed = static_cast<double>(load.shed - load_.shed);
    turn_.arrived = turn_.ended + turn_.shed + demand - demand_before;

    if (std::exchange(heard_, false) || load_.in_flight == 0) heard_at_ = now_;
    load_ = load;
    return {in_flight, demand, to_seconds(now_ - heard_at_)};
}

void AdaptiveLimit::advance(Watch& watch, const Present& present) {
    std::optional<Window> evidence = watch.lull(window_, present, baseline_);
    if (evidence) {
        close_window();
    } else if (Watch::is_complete(window_, baseline_)) {
        evidence = watch.take(close_window(), present, baseline_);
        if (baseline_.trusted && !baseline_.is_raised(present.in_flight))
            present_stretch_ = baseline_.stretch;
    }
    if (evidence) raise_alarm(*evidence, present);
}

// The first limit leaves room for chance, unless what is in flight is far beyond that already.
void AdaptiveLimit::raise_alarm(const Window& evidence, const Present& present) {
    const bool plain = baseline_.trusted && baseline_.is_surge(present.in_flight);
    const double room = plain ? 0 : std::sqrt(present.in_flight);
    stage_ = Search::after_alarm(std::max(present.in_flight, recent_peak_) + room + 1, evidence);
    brake_ = {};
}

void AdaptiveLimit::advance(Search& search, const Present& present) {
    search.bear_silence(window_, present, baseline_);
    if (!search.is_complete(window_, present, baseline_)) return;
    switch (search.take(close_window(), present, baseline_)) {
        case Search::Verdict::waiting: return;
        case Search::Verdict::stepped: return measure_from(now_);
        case Search::Verdict::found:
            baseline_.stretch = search.knee().stretch;
            baseline_.trusted = true;
            stage_ = Tracker(search.knee().throughput, baseline_, now_ + clock_offset_);
            return measure_from(std::nullopt);
        case Search::Verdict::needless: stage_ = Watch(); return measure_from(std::nullopt);
    }
}

void AdaptiveLimit::advance(Tracker& tracker, const Present& /*present*/) {
    if (!tracker.is_complete(window_, now_ + clock_offset_)) return;
    switch (tracker.take(close_window(), baseline_, now_ + clock_offset_)) {
        case Tracker::Verdict::tracking: return;
        case Tracker::Verdict::lost:
            stage_ = Search::downward_from(tracker.centre());
            return measure_from(now_);
        case Tracker::Verdict::room:
            stage_ = Search::upward_from(tracker.surprise(), baseline_);
            return measure_from(now_);
        case Tracker::Verdict::needless: stage_ = Watch(); return;
    }
}

Window AdaptiveLimit::close_window() {
    const Window window = std::exchange(window_, {});
    recent_peak_ = std::max(window.peak_in_flight, recent_peak_ * std::exp(-window.seconds / peak_memory_s));
    if (window.replies > 0) present_stretch_ = window.stretch();
    work_.learn(std::holds_alternative<Search>(stage_) ? 0 : 1.25 * baseline_.stretch);
    return window;
}

void AdaptiveLimit::measure_from(std::optional<TimePoint> time) {
    measured_from_ = time;
    stale_ = time ? load_.in_flight : 0;
}

}  // namespace stopbank::policy
