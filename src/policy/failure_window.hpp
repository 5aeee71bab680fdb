#pragma once

// The outcomes of a route's last calls, or of its last while. Not thread-safe.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "policy/sliding_counts.hpp"

namespace stopbank::policy {

struct Tally {
    std::uint64_t calls = 0;
    std::uint64_t failed = 0;
    std::uint64_t slow = 0;

    void operator+=(const Tally& other) {
        *this = {calls + other.calls, failed + other.failed, slow + other.slow};
    }
    void operator-=(const Tally& other) {
        *this = {calls - other.calls, failed - other.failed, slow - other.slow};
    }
};

class FailureWindow {
public:
    explicit FailureWindow(const std::variant<std::uint32_t, Duration>& length) {
        if (const auto* duration = std::get_if<Duration>(&length)) {
            timed_.emplace(*duration);
        } else {
            last_.resize(std::max(1U, std::get<std::uint32_t>(length)));
        }
    }

    void move_to(TimePoint now) {
        if (timed_) timed_->move_to(now);
    }

    void add_good(std::uint64_t calls) {
        if (timed_) return timed_->add({.calls = calls});
        for (calls = std::min<std::uint64_t>(calls, last_.size()); calls > 0; --calls) add(false, false);
    }

    void add(bool failed, bool slow) {
        const Mark mark{true, failed, slow};
        if (timed_) return timed_->add(mark.tally());
        counted_ -= last_[next_].tally();
        counted_ += (last_[next_] = mark).tally();
        next_ = (next_ + 1) % last_.size();
    }

    [[nodiscard]] const Tally& tally() const { return timed_ ? timed_->total() : counted_; }
    // Until then, it makes no difference when a call is added.
    [[nodiscard]] TimePoint steady_until() const { return timed_ ? timed_->step_ends() : never; }

private:
    struct Mark {
        bool call = false;
        bool failed = false;
        bool slow = false;

        [[nodiscard]] Tally tally() const { return {call, failed, slow}; }
    };

    std::optional<SlidingCounts<Tally>> timed_;
    std::vector<Mark> last_;
    std::size_t next_ = 0;
    Tally counted_;
};

}  // namespace stopbank::policy
