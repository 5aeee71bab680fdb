#include "policy/limit/search.hpp"

#include <algorithm>
#include <utility>

namespace stopbank::policy {
namespace {

// Each step measures the stretch to about a tenth, within bounds on how many replies that may take.
constexpr double wanted_noise = 0.1;
constexpr double fewest_replies = 8;
constexpr double most_replies = 48;
// The error of a short window, however many replies it has.
constexpr double least_noise = 0.05;
constexpr int most_steps = 16;

constexpr double first_cut_headroom = 1.25;
constexpr double cut = 0.6;
constexpr double deepest_cut = 0.1;  // where only the baseline says so, and the service may have slowed
constexpr double cautious_leap = 1.5;
constexpr double probe_rise = 1.12;
constexpr double bold_leap = 3;
// Of the deadline. If the service is full, a step up from here would leave its calls no time to finish.
constexpr double nearly_late = 0.42;
// A batch that a slow service answers after some silence has taken this many times as long to come back.
constexpr double batch_return = 1.7;

Measurement measure(const Window& window, const Baseline& baseline) {
    const double spread = std::max(baseline.spread, window.spread());
    const double noise =
        std::hypot(spread / std::sqrt(window.effective_replies()), least_noise * (0.5 + spread));
    return {window.trend.mean_in_flight(), window.settled_stretch(spread), std::exp(noise)};
}

bool is_late(const Window& window) {
    return window.overdue >= fewest_replies && window.overdue > window.ended / 3;
}

// A cold start's first replies seem to show room, as only the quickest have come.
bool hints_at_queue(const Window& window, const Trend& trend, const Baseline& baseline) {
    const bool has_room = baseline.trusted && trend.shows_room();
    return trend.suggests_queue() || (window.time_used > nearly_late * window.ended && !has_room);
}

bool is_pushing_back(const Window& window) {
    return window.replies > 0 && window.pushed_back > window.ended / 3;
}

// Nobody presses on a limit where callers wait for each reply before they send again, or where the service
// turns the excess away. Yet it may be so full that it is many times slower.
bool is_grave(const Window& window, const Baseline& baseline, bool queue_proven) {
    if (is_late(window)) return true;
    if (is_pushing_back(window)) return window.stretch() > 2 * baseline.stretch;
    const bool long_wait = queue_proven && baseline.wait(window) > std::min(0.1, baseline.deadline / 4);
    return long_wait && window.stretch() > 4 * baseline.stretch;
}

}  // namespace

Search Search::after_alarm(double limit, const Window& evidence) {
    Search search(limit);
    search.evidence_ = evidence;
    search.first_ = true;
    return search;
}

Search Search::downward_from(double limit) {
    Search search(limit);
    search.downward_ = search.overloaded_ = search.may_repeat_ = true;
    return search;
}

Search Search::upward_from(const Window& seen, const Baseline& baseline) {
    Search search(cautious_leap * seen.peak_in_flight);
    search.probing_ = true;
    search.measurements_ = {{seen.trend.mean_in_flight(), seen.stretch(), measure(seen, baseline).doubt}};
    return search;
}

// Silence is a stall or a slowdown. A stall will have to work off all that it is sent, while a slowdown needs
// far more in flight. Letting part of the usual traffic through leaves the slowdown one leap to make.
void Search::bear_silence(const Window& open, const Present& present, const Baseline& baseline) {
    if (!first_ || !baseline.trusted || open.replies >= limit_ / 2) return;
    const double missed = present.silence * baseline.arrival_rate();
    if (present.silence < 2 * baseline.turnover() || missed < fewest_replies) return;
    was_silent_ = true;
    silence_ = open.seconds;
    if (present.silence > baseline.deadline / 2) return;
    constexpr double let_through = 0.5;
    limit_ = std::max(limit_, std::ceil(std::min(let_through * missed, 10 * baseline.in_flight + 16)));
}

// After a stall, more than was in flight comes back in less time than the silence took.
bool Search::was_stall(const Window& window) const {
    return window.seconds < batch_return * silence_ && window.replies > 1.3 * limit_ + 2;
}

bool Search::proves_queue(const Window& window, const Baseline& baseline) const {
    if (!first_ || was_silent_ || window.replies < 2) return false;
    if (std::log(window.stretch() / baseline.stretch) < 0.4 + baseline.noise(window)) return false;
    // A service that has merely slowed gives fewer replies than usual, until the slower ones arrive.
    const Window all = evidence_ + window;
    if (baseline.trusted && !baseline.is_flood(all) && window.turnovers() < 1) return false;
    return all.trend.shows_queue() || (baseline.trusted && all.throughput() > baseline.throughput());
}

bool Search::is_complete(const Window& open, const Present& present, const Baseline& baseline) const {
    if (open.seconds <= 0) return false;
    if (was_stall(open) || (open.mostly_overdue() && open.replies < open.ended / 4)) return true;
    if (open.seconds < batch_return * silence_) return false;
    if (first_ && !was_silent_ && is_late(open)) return true;
    if ((present.demand > 1.25 * limit_ || open.shed > 0) && proves_queue(open, baseline)) return true;

    const double variance = baseline.spread * baseline.spread;
    const double mix =
        baseline.mean_work > 0 ? std::min(baseline.turnover_work / baseline.mean_work, 4.0) : 1;
    const double affordable = std::min(most_replies * std::sqrt(mix), 8 * limit_);
    const double precise = std::min(mix * variance / (wanted_noise * wanted_noise), affordable);
    if (open.ended < std::max({fewest_replies, precise, 0.95 * std::min(present.in_flight, limit_)}))
        return false;
    if (open.replies == 0) return true;
    // The slow tail must have time to return, unless the calls are plainly queueing.
    constexpr double tail_turnovers = 2;
    const double unloaded = std::min(baseline.stretch, open.stretch()) * baseline.turnover_work;
    const double tail = tail_turnovers * std::pow(open.spread(), 2);
    return open.seconds > std::max({open.turnover(), unloaded, 0.001}) * (first_ ? 1 : 1 + tail);
}

Search::Verdict Search::take(const Window& window, const Present& present, Baseline& baseline) {
    const bool stalled = was_stall(window);
    silence_ = 0;
    if (stalled) {
        first_ = was_silent_ = false;
        downward_ = may_repeat_ = true;
        return Verdict::stepped;
    }
    if (window.replies < window.ended / 4 && !is_pushing_back(window)) {
        // Errors say nothing of capacity.
        return window.mostly_overdue() ? retreat(window, baseline) : Verdict::needless;
    }

    const bool proven = proves_queue(window, baseline);
    const bool grave = is_grave(window, baseline, proven);
    const bool pressed =
        (present.demand > limit_ || window.shed > 0) && (first_ || window.peak_in_flight >= limit_);
    evidence_ += window;
    if (!pressed && !grave) return take_slack(window, baseline);
    slack_ = {};
    downward_ = downward_ || grave;

    const bool raised = window.stretch() > 1.3 * baseline.stretch;
    if (first_ && raised) {
        flood_ = may_repeat_ = baseline.is_flood(evidence_);
        const bool queueing =
            grave || proven || flood_ || (!was_silent_ && hints_at_queue(window, evidence_.trend, baseline));
        if (queueing && !grave && !is_lasting(window, present, baseline)) return Verdict::waiting;
        overloaded_ = proven || flood_;
        downward_ = queueing;
        if (queueing || !was_silent_) return step_from_alarm(window, baseline);
    }
    // A false alarm: steps would take longer than a large spike can wait.
    const bool usual_pace = baseline.trusted && window.stretch() < 1.2 * baseline.stretch;
    if (std::exchange(first_, false) && usual_pace && !grave) return Verdict::needless;
    return step(measure(window, baseline), baseline);
}

// Queues come and go by chance in a busy service, the more so the wider its spread. Holding the excess here
// is enough for those.
bool Search::is_lasting(const Window& window, const Present& present, const Baseline& baseline) const {
    if (window.shed > 0 || evidence_.turnovers() > 128) return true;
    if (flood_ || !baseline.trusted) return present.demand > 1.25 * limit_;
    const double by_chance = baseline.turnover() * (1 + 8 * baseline.spread * baseline.spread);
    const double patience = std::min(by_chance, baseline.deadline / 8);
    return present.demand > limit_ + std::max(limit_ / 2, patience * baseline.arrival_rate());
}

// Nothing comes back in time, so there is nothing to measure until the service has cleared its backlog.
Search::Verdict Search::retreat(const Window& window, const Baseline& baseline) {
    const double held = std::min(limit_, window.peak_in_flight);
    limit_ =
        std::ceil(std::max(1.0, baseline.trusted ? std::min(held / 2, baseline.in_flight + 1) : held / 8));
    measurements_.clear();
    first_ = was_silent_ = false;
    downward_ = may_repeat_ = true;
    return Verdict::stepped;
}

// All that is asked for is being served. If latency stays high all the same, that is the service's new pace.
Search::Verdict Search::take_slack(const Window& window, Baseline& baseline) {
    slack_ += window;
    if (slack_.turnovers() > 3) measurements_.clear();
    const bool normal = window.stretch() < 1.25 * baseline.stretch;
    if (normal) evidence_ = {};
    if (slack_.turnovers() < (normal ? 2 : slack_.trend.shows_room() ? 6 : 32)) return Verdict::waiting;
    if (!normal && !slack_.trend.shows_queue()) {
        baseline.stretch = slack_.stretch();
        baseline.learned_from = slack_.replies;
        baseline.trusted = true;
    }
    baseline.learn_mix(slack_);
    baseline.in_flight = slack_.throughput() * baseline.stretch;
    return Verdict::needless;
}

// The time in which attempts piled up is too unsteady to measure the knee by, but it points the way.
Search::Verdict Search::step_from_alarm(const Window& window, const Baseline& baseline) {
    alarm_ = {.in_flight = std::max(window.peak_in_flight, 1.0), .stretch = window.stretch()};
    first_ = was_silent_ = false;
    if (downward_) {
        cut_below(alarm_->in_flight, evidence_.throughput(), baseline);
    } else {
        limit_ = std::ceil(cautious_leap * limit_);
    }
    // Its latency is far too low to judge a cut by, and its limit is none to go back to.
    if (is_late(window)) alarm_.reset();
    return Verdict::stepped;
}

Search::Verdict Search::step(const Measurement& latest, const Baseline& baseline) {
    // Other gateways may be cutting too, and their backlogs take time to clear.
    if ((has_cut_ || !overloaded_) && std::exchange(may_repeat_, false) &&
        latest.stretch > 1.5 * latest.doubt * baseline.stretch) {
        return Verdict::stepped;
    }
    // More in flight cannot make calls quicker, so such a measurement is of a service that has since changed.
    std::erase_if(measurements_, [&](const Measurement& old) {
        return old.in_flight < 1.1 * latest.in_flight && old.stretch > 1.55 * latest.sure_stretch();
    });
    measurements_.push_back(latest);
    knee_ = estimate_knee(measurements_, baseline);

    const std::optional<Measurement> alarm = std::exchange(alarm_, std::nullopt);
    if (alarm && !knee_.floor_known && (baseline.trusted || !overloaded_)) {
        // Did latency follow the limit? The alarm's is on the low side, as its slowest calls had yet to end.
        downward_ = overloaded_ =
            has_cut_ ? latest.stretch < std::max(0.7 * alarm->stretch, 2.2 * baseline.stretch)
                     : latest.stretch > 1.5 * alarm->stretch;
        if (has_cut_ && !downward_) {
            limit_ = std::max(limit_ + 1, alarm->in_flight);
            return Verdict::stepped;
        }
    }

    // Where gateways share a service, one's own attempts move its latency little. A probe for room that went
    // on until latency plainly rose would take the others' share, and set them searching too.
    if (probing_ && latest.stretch > probe_rise * baseline.stretch) {
        knee_.stretch = std::min(knee_.stretch, probe_rise * baseline.stretch);
        return Verdict::found;
    }

    const bool ceiling_known = knee_.full_at > 0;
    const bool bracketed = knee_.floor_known && ceiling_known;
    const double time_used = knee_.stretch * baseline.turnover_work / baseline.deadline;
    // Measurements that are all in one queue can seem to bracket a knee, so a slow one is tried from below.
    const bool doubtful = bracketed && !has_cut_ && time_used > nearly_late;
    if ((bracketed && !doubtful && knee_.full_at < 2.5 * knee_.in_flight()) || ++steps_ > most_steps)
        return Verdict::found;

    const bool too_slow = time_used > 1.5;
    if (doubtful) {
        cut_below(knee_.fewest, knee_.throughput, baseline);
    } else if (bracketed) {
        // A crowded service does less than it could, so its best may lie between the two.
        limit_ = std::ceil(std::min(1.7 * knee_.in_flight(), std::sqrt(knee_.in_flight() * knee_.full_at)));
    } else if (knee_.floor_known || !(ceiling_known || downward_ || too_slow)) {
        leap(latest, baseline);
    } else {
        cut_below(knee_.fewest, knee_.throughput, baseline);
    }
    return Verdict::stepped;
}

// No further than would leave calls time to finish if the service is full already, and less if it seems so.
void Search::leap(const Measurement& latest, const Baseline& baseline) {
    const int boldness = leaps_++ + (overloaded_ ? 0 : was_silent_ || knee_.floor_seen ? 2 : 1);
    const double wanted = boldness == 0 ? cautious_leap : boldness == 1 ? 2 : bold_leap;
    const double safe = 0.85 * baseline.deadline / (knee_.stretch * baseline.turnover_work);
    const double ease = std::min(1.0, knee_.stretch * latest.doubt / latest.stretch);
    const double factor = std::clamp(safe, cautious_leap, wanted) * std::pow(ease, 3);
    limit_ = std::ceil(std::max(limit_, knee_.most) * std::max(1.3, factor));
}

// The first cut goes straight to where the baseline puts the knee.
void Search::cut_below(double in_flight, double throughput, const Baseline& baseline) {
    const double guess = std::ceil(first_cut_headroom * throughput * baseline.stretch + 0.5);
    const bool above_usual = baseline.trusted && guess > baseline.in_flight;
    const double least = above_usual ? 1 : std::ceil(deepest_cut * in_flight);
    const double first_cut = std::min(std::max(guess, least), 0.8 * in_flight);
    limit_ = std::max(1.0, std::floor(has_cut_ ? cut * in_flight : first_cut));
    downward_ = has_cut_ = true;
}

}  // namespace stopbank::policy
