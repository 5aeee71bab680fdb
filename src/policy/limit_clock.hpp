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
        Duration latency{};       // of the last of them
        Duration explained{};     // the longest latency that this turn's own lag could account for
    };

    // False if the turn tells nothing of the upstream.
    bool advance(TimePoint now, const Turn& turn) {
        const bool lagged = turn.explained > Duration::zero();
        const bool blind = turn.samples == 0 ? turn.explained > latency_ : 2 * turn.clouded > turn.samples;
        const Duration elapsed = now > seen_at_ && seen_at_ != never ? now - seen_at_ : Duration::zero();
        if (elapsed > Duration::zero() || seen_at_ == never) seen_at_ = now;
        behind_ += blind ? elapsed : -std::min(behind_, elapsed / catching_up);
        if (blind) {
            unseen_ += elapsed;
            if (turn.samples > 0 && lagged && blind_turns_++ == 0) blind_since_ = now;
        } else if (turn.samples > 0) {
            latency_ = turn.latency;
            unseen_ = {};
            blind_turns_ = 0;
        }
        return !blind;
    }

    [[nodiscard]] TimePoint of(TimePoint time) const { return time - behind_; }
    // The limit should start afresh: what it knows is old, or it holds calls back and cannot learn better.
    [[nodiscard]] bool lost(bool limiting) const {
        return unseen_ > longest_unseen || behind_ > furthest_behind ||
               (limiting && blind_turns_ >= lasting_turns && seen_at_ - blind_since_ >= lasting_time);
    }

private:
    static constexpr int catching_up = 20;  // an error of a twentieth in throughput is within its noise
    static constexpr Duration longest_unseen = std::chrono::seconds(5);
    static constexpr Duration furthest_behind = std::chrono::minutes(1);
    // More than a stall or two, and less than the wait that a usual deadline allows.
    static constexpr int lasting_turns = 8;
    static constexpr Duration lasting_time = std::chrono::milliseconds(250);

    TimePoint seen_at_ = never;
    Duration behind_{};
    Duration latency_{};  // the last that was the upstream's own
    Duration unseen_{};   // blind time since then
    TimePoint blind_since_;
    int blind_turns_ = 0;
};

}  // namespace stopbank::policy
