#pragma once

// How long a route's replies usually take. One thread at a time records; any may read.
// The estimate expires, so that no refusal which rests on it can lock itself in.

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "stopbank/time.hpp"

namespace stopbank::policy {

struct Usual {
    Duration mean{};
    Duration deviation{};  // mean absolute

    [[nodiscard]] bool known() const { return mean != Duration::zero(); }
    // With less time than this, an attempt is as likely as not to be wasted.
    [[nodiscard]] Duration needed() const { return mean + deviation; }
    // About the 95th percentile, for normal and exponential times alike.
    [[nodiscard]] Duration slow_tail() const { return mean + deviation * 5 / 2; }
    // Healthy replies all but never take this long. The floor allows for a pause of a collector or scheduler.
    [[nodiscard]] Duration far_beyond() const {
        return std::max<Duration>({std::chrono::milliseconds(100), 4 * mean, mean + 8 * deviation});
    }
    [[nodiscard]] bool is_far_beyond(Duration elapsed) const { return known() && elapsed >= far_beyond(); }
};

class UsualLatency {
public:
    void record(Duration latency, TimePoint now) {
        if (now > expires_) count_ = 0;
        count_ = std::min(count_ + 1, memory);
        const Duration error = latency - usual_.mean;
        usual_.mean = std::max(Duration(1), usual_.mean + error / count_);
        usual_.deviation = count_ == 1
                               ? Duration::zero()
                               : usual_.deviation + (std::chrono::abs(error) - usual_.deviation) / count_;
        expires_ = now + std::max<Duration>(lifetime, 4 * usual_.mean);
        if (count_ < fewest) return;
        mean_.store(usual_.mean, std::memory_order_relaxed);
        deviation_.store(usual_.deviation, std::memory_order_relaxed);
        valid_until_.store(expires_, std::memory_order_relaxed);
    }

    void note_answer(TimePoint now) { answered_at_.store(now, std::memory_order_relaxed); }
    [[nodiscard]] bool answered_since(TimePoint time) const {
        return answered_at_.load(std::memory_order_relaxed) > time;
    }

    [[nodiscard]] Usual at(TimePoint now) const {
        if (now > valid_until_.load(std::memory_order_relaxed)) return {};
        return {mean_.load(std::memory_order_relaxed), deviation_.load(std::memory_order_relaxed)};
    }

private:
    static constexpr int memory = 32;  // replies: steady to a fifth of their spread, yet quick to follow
    static constexpr int fewest = 3;
    static constexpr Duration lifetime = std::chrono::minutes(1);

    Usual usual_;
    int count_ = 0;
    TimePoint expires_ = TimePoint::min();

    std::atomic<Duration> mean_{};
    std::atomic<Duration> deviation_{};
    std::atomic<TimePoint> answered_at_ = TimePoint::min();
    std::atomic<TimePoint> valid_until_ = TimePoint::min();
};

}  // namespace stopbank::policy
