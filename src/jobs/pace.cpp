#include "jobs/pace.hpp"

#include <algorithm>
#include <utility>

namespace stopbank::jobs {
namespace {

// From 4 to 64 in about a second, while the service is no slower for it.
constexpr double quick_growth = 1.3;
// Past this, more jobs mostly queue inside the service, in front of live requests.
constexpr double slowed_beyond = 1.3;
// Differences below this are the gateway's and the store's own.
constexpr double noise_seconds = 0.005;
constexpr double yielding = 0.9;
// If the service is still slow with this share of the jobs, they are not the cause, and that is its new
// speed.
constexpr double acquitted_below = 0.4;
// A mean of fewer replies is mostly chance.
constexpr double least_replies = 16;

}  // namespace

void Pace::on_reply(Duration latency) {
    latency_sum_ += to_seconds(latency);
    ++replies_;
}

void Pace::on_trouble() {
    if (!std::exchange(troubled_, true)) window_ = std::max(window_ / 2, 1.0);
}

void Pace::heed(double latency) {
    if (best_latency_ == 0) best_latency_ = latency;
    // Only part of the way, so that one lucky period does not set the standard.
    best_latency_ -= std::max(best_latency_ - latency, 0.0) / 4;
    if (latency <= best_latency_ * slowed_beyond + noise_seconds) return slowed_at_.reset();
    if (!slowed_at_) slowed_at_ = window_;
    window_ *= yielding;
    if (window_ > *slowed_at_ * acquitted_below && window_ > first_window) return;
    best_latency_ = latency;
    slowed_at_.reset();
}

void Pace::end_period(const Load& load) {
    if (replies_ >= least_replies) heed(std::exchange(latency_sum_, 0) / std::exchange(replies_, 0));
    if (load.in_hand == 0 && !load.held_back) slowed_at_.reset();

    const auto waiting = static_cast<double>(load.waiting);
    const double spare = std::max(window_ / 4, 2.0);
    if (std::exchange(troubled_, false)) {
        slowed_at_.reset();
    } else if (waiting > spare) {
        window_ -= (waiting - spare) / 2;
    } else if (load.held_back && waiting < spare / 2 && !slowed_at_) {
        window_ = std::max(window_ * quick_growth, window_ + 1);
    } else if (!load.held_back && window_ > std::max(first_window, 2 * static_cast<double>(load.in_hand))) {
        // A window that is not used would let the next burst in all at once.
        window_ *= yielding;
    }
    window_ = std::clamp(window_, 1.0, static_cast<double>(load.most));
}

void share_out(std::span<Claimant> claimants, std::int64_t places) {
    const auto fullness = [](const Claimant& one) {
        return static_cast<double>(one.in_hand + one.granted) / one.weight;
    };
    for (; places > 0 && !claimants.empty(); --places)
        ++std::ranges::min_element(claimants, {}, fullness)->granted;
}

}  // namespace stopbank::jobs
