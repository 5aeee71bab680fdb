// Judges endpoints by their attempts.
//
// Failures feed a cumulative-sum test of "fails as its peers do" against "fails at least half the time".
// Among sound peers five failures in a row convict; among flaky ones it takes more, and where all fail,
// nothing does.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "policy/endpoint_pool.hpp"

namespace stopbank::policy {
namespace {

// In log-odds: an endpoint like its peers is convicted about once in e^14, a million, attempts at most.
constexpr double conviction = 14;
constexpr double doubt = 5;  // from here on it is rationed
// Even sound peers are taken to fail this often, or a single failure would convict.
constexpr double least_peer_failure = 0.02;
// A refused connection or a long silence is no accident of one request, so three convict.
constexpr double grave_weight = 1.5;
// Whatever its peers do, an endpoint that fails this often is rationed.
constexpr double failing_fast = 0.4;

constexpr double quick_gain = 1.0 / 8;
constexpr double slow_gain = 1.0 / 128;

// Much slower is four times its peers, five standard errors of the averages, and enough for a caller to feel.
constexpr double much_slower = 1.386;
constexpr double noise_margin = 2.5;
constexpr Duration noticeable = std::chrono::milliseconds(20);
constexpr std::uint32_t fewest_timed_replies = 8;
constexpr double most_slowness = 4;  // of one reply, so that a single outlier cannot convict

// A returning endpoint has its full share after this many successes. Each lets it hold one more attempt,
// so its load doubles with every round of replies.
constexpr std::uint32_t ramp_successes = 16;
constexpr std::uint32_t probation_successes = 2;

void count_success(Vitals& vitals) {
    if (vitals.phase != Vitals::Phase::returning) return;
    if (++vitals.successes >= probation_successes) vitals.on_probation = false;
    if (vitals.successes >= ramp_successes) vitals.phase = Vitals::Phase::up;
}

void count_outcome(Signs& signs, double failed) {
    signs.failing_now += (failed - signs.failing_now) * quick_gain;
    signs.failing_lately += (failed - signs.failing_lately) * slow_gain;
    // Decay would end among the denormal numbers, which are slow to compute with.
    if (signs.failing_now < 1e-9) signs.failing_now = 0;
    if (signs.failing_lately < 1e-9) signs.failing_lately = 0;
}

}  // namespace

void EndpointPool::publish(Instance& instance) {
    const Vitals& vitals = instance.vitals;
    const bool returning = vitals.phase == Vitals::Phase::returning;
    double ration = vitals.phase == Vitals::Phase::warming ? vitals.warmth : 1;
    if (returning) ration = 0.25 + 0.75 * vitals.successes / ramp_successes;
    if (vitals.suspicion >= doubt || vitals.signs.failing_now >= failing_fast) {
        ration *= std::min(0.9, 1 - vitals.signs.failing_now);
    }
    constexpr auto relaxed = std::memory_order_relaxed;
    instance.ration.store(static_cast<float>(std::max(ration, Vitals::least_ration)), relaxed);
    instance.window.store(returning ? vitals.stragglers + vitals.successes + 1 : Instance::no_window,
                          relaxed);
    instance.ejected.store(vitals.phase == Vitals::Phase::ejected || vitals.check == Vitals::Check::unhealthy,
                           relaxed);
}

void EndpointPool::record(Instance& instance, const Observation& seen, bool crowded, TimePoint now,
                          Random& random) {
    Vitals& vitals = instance.vitals;
    const bool answered = seen.finding == Finding::answered;
    if (answered) note_answer(instance, now);
    const bool telling = seen.finding != Finding::nothing && seen.finding != Finding::throttled &&
                         seen.finding != Finding::mishap;
    if (!telling || !seen.final || !vitals.usable() || seen.sent < vitals.since) return;
    if (vitals.phase == Vitals::Phase::ejected) {
        // It was the last resort, and it served.
        if (answered && seen.sent > vitals.since) readmit(instance, now);
        return;
    }

    const Signs peers = peers_of(vitals);
    count(vitals, -1);
    const bool convicted = answered ? judge_reply(vitals, peers, seen) && !crowded
                                    : judge_failure(vitals, peers, seen.finding, now);
    if (answered && !(convicted && vitals.on_probation)) count_success(vitals);
    count(vitals, 1);

    if (convicted && can_spare(instance, seen.finding)) return eject(instance, seen.finding, now, random);
    publish(instance);
}

void EndpointPool::note_answer(Instance& instance, TimePoint now) {
    instance.answered_at.store(now, std::memory_order_relaxed);
    if (last_to_answer_ != &instance) last_answer_by_another_ = last_answer_;
    last_to_answer_ = &instance;
    last_answer_ = now;
}

Signs EndpointPool::peers_of(const Vitals& vitals) const {
    Signs peers;
    if (totals_.serving < 2) return peers;
    const double each = 1.0 / (totals_.serving - 1);
    peers.add(totals_.signs, each);
    peers.add(vitals.signs, -each);
    return peers;
}

bool EndpointPool::judge_failure(Vitals& vitals, const Signs& peers, Finding finding, TimePoint now) {
    count_outcome(vitals.signs, 1);
    if (vitals.suspicion == 0 && !vitals.on_probation) vitals.suspected_at = now;
    // A dead endpoint is of no use however many others are dead too.
    const double normal = finding == Finding::unreachable
                              ? least_peer_failure
                              : std::max({least_peer_failure, peers.failing_now, peers.failing_lately});
    const double weight = finding == Finding::unreachable || finding == Finding::silent ? grave_weight : 1;
    vitals.suspicion =
        std::min(conviction, vitals.suspicion + weight * std::log((1 + normal) / (2 * normal)));
    return vitals.suspicion >= conviction || vitals.on_probation;
}

// Its own part is out of the totals meanwhile.
bool EndpointPool::judge_reply(Vitals& vitals, const Signs& peers, const Observation& seen) {
    count_outcome(vitals.signs, 0);
    vitals.suspicion = std::max(0.0, vitals.suspicion - std::numbers::ln2);
    if (totals_.serving == 0 || seen.usual == Duration::zero()) return false;

    const double ratio = to_seconds(std::max(seen.latency, Duration(1))) / to_seconds(seen.usual);
    const double slowness = std::clamp(std::log(ratio), -most_slowness, most_slowness);
    double& average = vitals.signs.slowness;
    vitals.timed_replies = std::min(vitals.timed_replies + 1, fewest_timed_replies);
    const double error = slowness - average;
    average += error / vitals.timed_replies;
    if (vitals.timed_replies > 1) noise_ += (std::abs(error) - noise_) * slow_gain;

    const bool enough = vitals.timed_replies == fewest_timed_replies || vitals.on_probation;
    const double gap = std::min(average, slowness) - peers.slowness;
    return enough && seen.latency >= noticeable && gap >= std::max(much_slower, noise_margin * noise_);
}

bool EndpointPool::can_spare(const Instance& instance, Finding finding) const {
    const Vitals& vitals = instance.vitals;
    const TimePoint peer_answered = last_to_answer_ == &instance ? last_answer_by_another_ : last_answer_;
    if (totals_.serving < 2 || (finding != Finding::answered && peer_answered < vitals.suspected_at))
        return false;
    // The rest already carry the load of one that serves nothing.
    const bool useless = finding == Finding::unreachable ||
                         (finding == Finding::silent && !instance.answered_since(vitals.suspected_at));
    return useless || vitals.on_probation ||
           2 * (totals_.sound_weight - std::max(vitals.weight, 1U)) >= totals_.usable_weight;
}

}  // namespace stopbank::policy
