#pragma once

// The time that an adaptive limit goes by. It stands still while the latencies are more the gateway's than
// the upstream's, so that the limit sees neither them nor the gap that they leave. Afterwards it catches up
// slowly, since the replicas of a fleet time their experiments together.

#include <algorithm>

#include "stopbank/time.hpp"

namespace stopbank::policy {

class LimitClock {
public:
    // What one lane's turn showed.
    struct Turn {
        std::size_t samples = 0;
        std::size_t clouded = 0;  // of those
        bool lagged = false;

        [[nodiscard]] bool tells_nothing() const { return samples == 0 ? lagged : 2 * clouded > samples; }
    };

    void advance(TimePoint now, const Turn& turn) {
        const Duration elapsed = now > seen_at_ && seen_at_ != never ? now - seen_at_ : Duration::zero();
        if (elapsed > Duration::zero() || seen_at_ == never) seen_at_ = now;
        behind_ += turn.tells_nothing() ? elapsed : -std::min(behind_, elapsed / catching_up);
        if (turn.samples == 0) return;
        if (!turn.tells_nothing()) blind_turns_ = 0;
        if (turn.tells_nothing() && turn.lagged && blind_turns_++ == 0) blind_since_ = now;
    }

    [[nodiscard]] TimePoint of(TimePoint time) const { return time - behind_; }
    // The limit should start afresh: what it knows is old, or it holds calls back and cannot learn better.
    [[nodiscard]] bool lost(bool limiting) const {
        return behind_ > furthest_behind ||
               (limiting && blind_turns_ >= lasting_turns && seen_at_ - blind_since_ >= lasting_time);
    }

private:
    static constexpr int catching_up = 20;  // an error of a twentieth in throughput is within its noise
    static constexpr Duration furthest_behind = std::chrono::seconds(5);
    // More than a stall or two, and less than the wait that a usual deadline allows.
    static constexpr int lasting_turns = 8;
    static constexpr Duration lasting_time = std::chrono::milliseconds(250);

    TimePoint seen_at_ = never;
    Duration behind_{};
    TimePoint blind_since_;
    int blind_turns_ = 0;
};

}  // namespace stopbank::policy
