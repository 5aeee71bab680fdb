#include "config/text.hpp"

#include <array>
#include <numeric>

#include <fmt/core.h>

namespace stopbank::config {
namespace {

// Leaves room on a line of a terminal for the rest of the message.
constexpr std::size_t longest_shown = 60;
constexpr std::string_view no_break_space = "\u00a0";

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> before(to.size() + 1);
    std::vector<std::size_t> above(to.size() + 1);
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (std::size_t i = 1; i <= from.size(); ++i) {
        before.swap(above);
        above.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= to.size(); ++j) {
            row[j] =
                std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
                row[j] = std::min(row[j], before[j - 2] + 1);
            }
        }
    }
    return row.back();
}

}  // namespace

bool is_number(std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, is_digit);
}

bool is_word(std::string_view text, std::string_view others) {
    return !text.empty() && std::ranges::all_of(text, [&](char c) {
        return is_letter(c) || is_digit(c) || others.contains(c);
    });
}

std::string lower(std::string_view text) {
    std::string result(text);
    for (char& c : result) {
        if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    }
    return result;
}

std::string upper(std::string_view text) {
    std::string result(text);
    for (char& c : result) {
        if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
    }
    return result;
}

std::string_view trim(std::string_view text) {
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view space :
             std::array<std::string_view, 5>{" ", "\t", "\r", "\n", no_break_space}) {
            if (text.starts_with(space)) text.remove_prefix(space.size());
            if (text.ends_with(space)) text.remove_suffix(space.size());
        }
    }
    return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (auto end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        parts.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.push_back(text);
    return parts;
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const auto byte = static_cast<unsigned char>(text.front());
        const bool inside_character = (byte & 0xc0U) == 0x80U;
        if (result.size() >= longest_shown && !inside_character) return result + "...";
        if (text.starts_with(no_break_space)) {
            result += "\\u00a0";
            text.remove_prefix(no_break_space.size());
            continue;
        }
        result += is_control(text.front()) ? fmt::format("\\x{:02x}", byte) : std::string(1, text.front());
        text.remove_prefix(1);
    }
    return result;
}

std::string printable_key(std::string_view key) {
    return printable(key.substr(0, key.find_first_of(":= ", 1)));
}

std::string describe(std::string_view written, const BadValue& bad) {
    // What stands before an "@" may be a password.
    const bool secret = dynamic_cast<const BadSecret*>(&bad) != nullptr || written.contains("@");
    if (secret || written.empty()) return fmt::format("the value {}", bad.what());
    return fmt::format("\"{}\" {}", printable(written), bad.what());
}

std::optional<std::string_view> closest(std::string_view word,
                                        const std::vector<std::string_view>& candidates) {
    if (word.size() > longest_shown) return std::nullopt;
    const std::string folded = lower(word);
    std::optional<std::string_view> best;
    // One slip in every four letters, and always one.
    std::size_t too_far = std::max<std::size_t>(1, word.size() / 4) + 1;
    for (const std::string_view candidate : candidates) {
        if (candidate.size() >= word.size() + too_far) continue;
        const std::size_t distance = edit_distance(folded, lower(candidate));
        if (distance >= too_far) continue;
        too_far = distance;
        best = candidate;
    }
    return best;
}

}  // namespace stopbank::config
