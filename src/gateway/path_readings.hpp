#pragma once

// The ways in which servers read a path. Each has some of the habits below, in any combination.

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace stopbank::gateway {

enum Habit : unsigned {
    // Before it decodes %xx.
    splits_at_backslash = 1U << 0U,
    drops_parameters = 1U << 1U,  // a ";" and the rest of its segment
    resolves_dots = 1U << 2U,
    // After.
    splits_at_decoded_slash = 1U << 3U,
    splits_at_decoded_backslash = 1U << 4U,
    drops_decoded_parameters = 1U << 5U,
    resolves_decoded_dots = 1U << 6U,

    merges_slashes = 1U << 7U,  // before it resolves dots
};

using Habits = unsigned;

struct PathReading {
    static constexpr std::size_t never_climbed = std::numeric_limits<std::size_t>::max();

    std::vector<std::string> segments;       // decoded, and none is empty
    std::size_t climbed_to = never_climbed;  // the least depth that ".." went up from
};

PathReading read_path(std::string_view path, Habits habits);

// The others make no difference to this path.
Habits habits_that_matter(std::string_view path);

std::string percent_decoded(std::string_view text);

}  // namespace stopbank::gateway
