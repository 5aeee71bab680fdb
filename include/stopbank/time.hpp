#pragma once

#include <chrono>

namespace stopbank {

// Policies are told the time; they never read a clock.
using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr TimePoint never = TimePoint::max();

// No duration given to a policy is longer, so adding a few of them to a time cannot overflow.
inline constexpr Duration longest_duration = std::chrono::hours(24 * 366);

constexpr double to_seconds(Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

constexpr Duration from_seconds(double seconds) {
    if (seconds >= to_seconds(longest_duration)) return longest_duration;
    return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace stopbank
