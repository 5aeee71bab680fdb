#include "gateway/path_readings.hpp"

#include <algorithm>

#include "http/text.hpp"

namespace stopbank::gateway {
namespace {

bool is_dots(std::string_view segment) {
    return segment == "." || segment == "..";
}

// Visits the parts of the text between separators, each without its parameters if asked.
template <class Visit>
void for_each_part(std::string_view text, bool at_slash, bool at_backslash, bool bare, Visit visit) {
    const auto separates = [&](char byte) {
        return (at_slash && byte == '/') || (at_backslash && byte == '\\');
    };
    while (true) {
        const std::string_view part(text.begin(), std::ranges::find_if(text, separates));
        visit(bare ? part.substr(0, part.find(';')) : part);
        if (part.size() == text.size()) return;
        text.remove_prefix(part.size() + 1);
    }
}

}  // namespace

PathReading read_path(std::string_view path, Habits habits) {
    const auto has = [&](Habit habit) { return (habits & habit) != 0; };
    PathReading reading;
    std::vector<std::string>& segments = reading.segments;
    std::size_t depth = 0;
    const auto step = [&](std::string_view segment, bool resolves) {
        if (!resolves || !is_dots(segment)) {
            if (!segment.empty()) ++depth;
            if (!segment.empty() || !has(merges_slashes)) segments.emplace_back(segment);
        } else if (segment == "..") {
            reading.climbed_to = std::min(reading.climbed_to, depth);
            if (segments.empty()) return;
            if (!segments.back().empty()) --depth;
            segments.pop_back();
        }
    };
    for_each_part(path, true, has(splits_at_backslash), has(drops_parameters), [&](std::string_view written) {
        const bool resolves = has(resolves_decoded_dots) || (has(resolves_dots) && is_dots(written));
        for_each_part(percent_decoded(written), has(splits_at_decoded_slash),
                      has(splits_at_decoded_backslash), has(drops_decoded_parameters),
                      [&](std::string_view segment) { step(segment, resolves); });
    });
    std::erase(segments, "");
    return reading;
}

Habits habits_that_matter(std::string_view path) {
    const std::string decoded = percent_decoded(path);
    Habits habits = 0;
    const auto note = [&](char byte, Habits if_written, Habits if_escaped) {
        const auto written = std::ranges::count(path, byte);
        if (written > 0) habits |= if_written;
        if (std::ranges::count(decoded, byte) > written) habits |= if_escaped;
    };
    note('/', 0, splits_at_decoded_slash);
    note('\\', splits_at_backslash, splits_at_decoded_backslash);
    // Parameters may be dropped before or after each way of splitting.
    note(';', drops_parameters | (habits == 0 ? 0U : drops_decoded_parameters), drops_decoded_parameters);
    if ((habits & drops_parameters) != 0 && (habits & splits_at_backslash) != 0)
        habits |= splits_at_decoded_backslash;

    bool dots = false;
    for_each_part(decoded, true, true, true, [&](std::string_view segment) { dots |= is_dots(segment); });
    if (!dots) return habits;
    return habits | resolves_dots | merges_slashes |
           (decoded == path && (habits & splits_at_backslash) == 0 ? 0U : resolves_decoded_dots);
}

std::string percent_decoded(std::string_view text) {
    std::string decoded;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const std::string_view digits = text.substr(at + 1, 2);
        unsigned char byte = 0;
        const bool escape = text[at] == '%' && digits.size() == 2 &&
                            std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
        decoded += escape ? static_cast<char>(byte) : text[at];
        if (escape) at += 2;
    }
    return decoded;
}

}  // namespace stopbank::gateway
