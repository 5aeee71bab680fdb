#pragma once

#include <cstdint>
#include <functional>

#include "stopbank/random.hpp"
#include "stopbank/time.hpp"

namespace stopbank {

// One thread's share of the policies: its randomness, the samples it has gathered, and an inbox of calls
// that other threads have granted a slot or evicted. Calls and permits stay on the thread of their lane.
class Lane {
public:
    // Another thread calls `wake` when this lane's inbox stops being empty; `run` should follow soon.
    Lane(std::uint64_t seed, std::function<void()> wake);

    // Call at the end of every turn of the thread's loop. Hands in the samples, and tells the owner of each
    // call in the inbox to take its next step, until nothing is left. Returns when it next needs to run.
    TimePoint run(TimePoint now);

    Random& random();
};

}  // namespace stopbank
