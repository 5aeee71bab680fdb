#include "policy/adaptive_limit.hpp"

#include <algorithm>
#include <cmath>

namespace stopbank {
namespace {

constexpr double replies_per_round = 30;
constexpr double headroom = 1.25;
constexpr double harmless_wait_s = 0.02;

}  // namespace

void AdaptiveLimit::record(const AttemptSample& sample) {
    if (sample.end != AttemptSample::End::answered) return;
    if (round_start_ == TimePoint{}) round_start_ = sample.sent;
    round_latency_s_ += to_seconds(sample.latency);
    ++round_replies_;
}

void AdaptiveLimit::update(TimePoint now, const UpstreamLoad& load, Random& /*random*/) {
    const double elapsed_s = to_seconds(now - round_start_);
    if (round_replies_ < replies_per_round || elapsed_s <= unloaded_s_) return;
    const double latency_s = round_latency_s_ / round_replies_;
    const double useful = round_replies_ / elapsed_s * unloaded_s_;
    const bool queueing = learned_ > 0 && latency_s > 2 * unloaded_s_ + harmless_wait_s;
    if (queueing || (limit_ && load.queued > 0)) {
        limit_ = static_cast<std::uint32_t>(std::ceil(useful * headroom)) + 1;
    } else {
        limit_.reset();
        learned_ = std::min(learned_ + 1, 50.0);
        unloaded_s_ += (latency_s - unloaded_s_) / learned_;
    }
    round_start_ = now;
    round_latency_s_ = round_replies_ = 0;
}

}  // namespace stopbank
