#pragma once

// How fast a route is missing its objective. The marks are in order of time, and reach back at least as far
// as the longest window, or else to when counting began.

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::admin {

class Burn {
public:
    struct Window {
        std::string_view name;
        Duration length;
    };
    // The pair of the usual fast-burn alert.
    static constexpr auto windows =
        std::to_array<Window>({{"5m", std::chrono::minutes(5)}, {"1h", std::chrono::hours(1)}});

    // Since counting began.
    struct Mark {
        TimePoint at;
        std::uint64_t judged = 0;
        std::uint64_t missed = 0;
    };

    void note(const Mark& mark) {
        if (!marks_.empty() && mark.at - marks_.back().at < spacing) return;
        marks_.push_back(marks_.empty() ? Mark{mark.at} : mark);
        if (marks_.size() > most_marks) marks_.erase(marks_.begin());
    }

    // The share that was missed, over the share that the objective allows. Zero without requests.
    [[nodiscard]] double rate(const Mark& now, Duration window, double objective) const {
        Mark since;
        for (const Mark& mark : marks_) {
            if (now.at - mark.at >= window) since = mark;
        }
        if (now.judged == since.judged) return 0;
        return static_cast<double>(now.missed - since.missed) /
               static_cast<double>(now.judged - since.judged) / (1 - objective);
    }

private:
    // A window may be this much longer than its name.
    static constexpr Duration spacing = std::chrono::seconds(30);
    static constexpr auto most_marks = static_cast<std::size_t>(windows.back().length / spacing) + 1;

    std::vector<Mark> marks_;
};

}  // namespace stopbank::admin
