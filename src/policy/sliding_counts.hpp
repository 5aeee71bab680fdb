#pragma once

// Sums over the last while, in fixed memory. Counts leave the window a tenth of its length at a time.

#include <algorithm>
#include <array>
#include <cstdint>

#include "stopbank/time.hpp"

namespace stopbank::policy {

// `Counts` has += and -=, and is zero by default.
template <typename Counts>
class SlidingCounts {
public:
    explicit SlidingCounts(Duration length) : step_(std::max(Duration(1), length / steps)) {}

    // A time in the past, as another thread may bring, counts as the present.
    void move_to(TimePoint now) {
        for (int step = 0; now >= step_ends_ && step < steps; ++step) {
            current_ = (current_ + 1) % steps;
            total_ -= buckets_[current_];
            buckets_[current_] = {};
            step_ends_ += step_;
        }
        if (now >= step_ends_) step_ends_ = now + step_;
    }

    void add(const Counts& counts) {
        buckets_[current_] += counts;
        total_ += counts;
    }

    [[nodiscard]] const Counts& total() const { return total_; }
    [[nodiscard]] TimePoint step_ends() const { return step_ends_; }

private:
    static constexpr int steps = 10;

    Duration step_;
    TimePoint step_ends_ = TimePoint::min();
    std::array<Counts, steps> buckets_{};
    Counts total_{};
    int current_ = 0;
};

}  // namespace stopbank::policy
