#pragma once

// Higher classes go first, but each time one does, the lower ones that are waiting earn credit towards a
// turn.

#include <algorithm>
#include <array>
#include <cstddef>

#include "stopbank/detail/call_parts.hpp"

namespace stopbank::policy {

inline constexpr std::size_t class_count = background_tier + 1;
// A lower class gets about one part of slot time for this many that go to higher ones.
inline constexpr int class_share_ratio = 20;
// A backlog of accepted jobs has to drain, so it gets a tenth.
inline constexpr int background_share_ratio = 9;

class ClassShare {
public:
    // The next waiter of each class, highest first; null where there is none.
    using Nominees = std::array<Waiter*, class_count>;

    [[nodiscard]] Waiter* choose(const Nominees& nominees) {
        Waiter* highest = nullptr;
        for (std::size_t index = 0; index < class_count; ++index) {
            Waiter* nominee = nominees[index];
            if (nominee == nullptr) {
                credit_[index] = 0;
            } else if (highest == nullptr) {
                highest = nominee;
            } else if ((credit_[index] += relative_work(*highest, *nominee)) >
                       (nominee->background() ? background_share_ratio : class_share_ratio)) {
                credit_[index] = 0;
                return nominee;
            }
        }
        return highest;
    }

private:
    // Bounded, so that a wild estimate can neither starve a class nor hand it half of the turns.
    static double relative_work(const Waiter& one, const Waiter& other) {
        if (one.work == Duration::zero() || other.work == Duration::zero()) return 1;
        return std::clamp(to_seconds(one.work) / to_seconds(other.work), 1.0 / 16, 2.0);
    }

    std::array<double, class_count> credit_{};
};

}  // namespace stopbank::policy
