#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "stopbank/random.hpp"
#include "stopbank/time.hpp"

namespace stopbank {

namespace policy {
class LaneState;
}

// One thread's share of the policies: its randomness, the samples it has gathered, and an inbox of calls
// that other threads have granted a slot or evicted. Calls and permits stay on the thread of their lane,
// which outlives them.
class Lane {
public:
    // Another thread calls `wake` when this lane's inbox stops being empty; `run` should follow soon.
    Lane(std::uint64_t seed, std::function<void()> wake);
    Lane(Lane&&) noexcept;
    ~Lane();

    // Optional, at the start of every turn: how long its events may have waited for the thread, and whether
    // the thread had been idle. Time lost so is not held against an upstream, and a lag that stands makes the
    // lane refuse calls that it would make late.
    void begin_turn(TimePoint now, Duration waited, bool rested);
    // Now and then in a turn that begins very many calls: the time by now.
    void continue_turn(TimePoint now);
    // Whether the thread may itself have lost much of the time since then.
    [[nodiscard]] bool lagged(TimePoint since, TimePoint now) const;

    // Call at the end of every turn of the thread's loop. Hands in the samples, and tells the owner of each
    // call in the inbox to take its next step. Returns when it next needs to run: `now` if other threads
    // keep the inbox full, otherwise `never`.
    TimePoint run(TimePoint now);

    Random& random();

private:
    friend class Call;

    std::unique_ptr<policy::LaneState> state_;
};

}  // namespace stopbank
