#include "config/scalars.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include <fmt/core.h>

namespace stopbank::config::parse {
namespace {

struct Unit {
    std::string_view spellings;  // each between spaces
    double scale;
};

// In nanoseconds.
constexpr std::array time_units{
    Unit{" ns ", 1},
    Unit{" us \u00b5s \u03bcs ", 1e3},
    Unit{" ms msec millis millisecond milliseconds ", 1e6},
    Unit{" s sec secs second seconds ", 1e9},
    Unit{" m min mins minute minutes ", 60e9},
    Unit{" h hr hrs hour hours ", 3600e9},
    Unit{" d day days ", 86400e9},
};

constexpr std::array size_units{
    Unit{" b byte bytes ", 1}, Unit{" kb ", 1e3},        Unit{" kib ki ", 0x1p10},
    Unit{" mb ", 1e6},         Unit{" mib mi ", 0x1p20}, Unit{" gb ", 1e9},
    Unit{" gib gi ", 0x1p30},  Unit{" tb ", 1e12},       Unit{" tib ti ", 0x1p40},
};

template <std::size_t size>
std::optional<double> scale_of(std::string_view unit, const std::array<Unit, size>& units) {
    const std::string word = " " + lower(trim(unit)) + " ";
    if (trim(unit).contains(' ')) return std::nullopt;
    for (const auto& [spellings, scale] : units) {
        if (spellings.contains(word)) return scale;
    }
    return std::nullopt;
}

// Takes a decimal number, and the space after it, from the front of `rest`.
double take_number(std::string_view& rest, const char* otherwise) {
    rest = trim(rest);
    const std::size_t end = std::min(rest.find_first_not_of("0123456789._"), rest.size());
    const std::string_view next = rest.substr(end);
    if (next.size() > 1 && is_digit(next[1])) {
        if (end == 0 && next[0] == '-') throw BadValue("is negative; write zero or more");
        if (end > 0 && next[0] == ',') {
            throw BadValue(
                "has a comma, which is ambiguous; write fractions as in 1.5, and thousands as in 1500");
        }
    }
    std::string digits(rest.substr(0, end));
    std::erase(digits, '_');
    double number = 0;
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc{} || stop != digits.data() + digits.size()) throw BadValue(otherwise);
    rest = trim(next);
    return number;
}

double plain_number(std::string_view written, const char* otherwise) {
    const double number = take_number(written, otherwise);
    if (!written.empty()) throw BadValue(otherwise);
    return number;
}

[[noreturn]] void throw_out_of_range(std::string_view least, std::string_view most) {
    throw BadValue(fmt::format("is out of range; write a value from {} to {}", least, most));
}

std::string size_text(std::uint64_t bytes) {
    constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
    std::size_t unit = 0;
    for (; bytes != 0 && bytes % 1024 == 0 && unit + 1 < units.size(); ++unit) bytes /= 1024;
    return fmt::format("{}{}", bytes, units.at(unit));
}

}  // namespace

std::string text(std::string_view written) {
    return std::string(written);
}

std::string line(std::string_view written) {
    written = trim(written);
    if (written.empty()) throw BadValue("is empty; give it some text, or remove the key");
    if (std::ranges::any_of(written, is_control)) {
        throw BadValue("holds a line break or a control character; write it on one line");
    }
    return std::string(written);
}

std::optional<bool> switch_word(std::string_view written) {
    const std::string word = lower(trim(written));
    if (word == "true" || word == "on" || word == "yes") return true;
    if (word == "false" || word == "off" || word == "no") return false;
    return std::nullopt;
}

bool boolean(std::string_view written) {
    if (const auto on = switch_word(written)) return *on;
    throw BadValue("is neither true nor false; write one of the two");
}

Duration duration(std::string_view written) {
    constexpr const char* malformed = "is not a duration; write it as in 250ms, 1.5s, 2m or 1h30m";
    double total = 0;
    std::optional<double> last_scale;
    do {
        const double number = take_number(written, malformed);
        if (written.empty()) {
            if (number == 0 && !last_scale) return {};
            throw BadValue("is ambiguous without a unit; add ms, s, m or h, as in 250ms or 2s");
        }
        const std::string_view unit = written.substr(0, written.find_first_of("0123456789."));
        const auto scale = scale_of(unit, time_units);
        if (!scale || (last_scale && *scale >= *last_scale)) throw BadValue(malformed);
        total += number * *scale;
        last_scale = scale;
        written.remove_prefix(unit.size());
    } while (!written.empty());
    if (total > static_cast<double>(longest_duration.count())) {
        throw BadValue(
            fmt::format("is too long; write at most {}d", longest_duration / std::chrono::days(1)));
    }
    return Duration(std::llround(total));
}

Duration timeout(std::string_view written) {
    const Duration result = duration(written);
    if (result < std::chrono::milliseconds(1)) throw BadValue("is too short; write at least 1ms");
    return result;
}

std::uint32_t Whole::operator()(std::string_view written) const {
    constexpr const char* malformed = "is not a whole number; write only digits";
    const double number = plain_number(written, malformed);
    // 1.000 is a thousand in much of the world.
    if (written.contains(".") && !trim(written).ends_with(".0")) throw BadValue(malformed);
    if (number < least || number > most) throw_out_of_range(std::to_string(least), std::to_string(most));
    return static_cast<std::uint32_t>(number);
}

double Number::operator()(std::string_view written) const {
    const double number = plain_number(written, "is not a number; write it as in 3 or 0.5");
    if (number < least || number > most)
        throw_out_of_range(fmt::format("{}", least), fmt::format("{}", most));
    return number;
}

double Percentage::operator()(std::string_view written) const {
    constexpr const char* malformed = "is not a percentage; write it as in 20%";
    const double number = take_number(written, malformed);
    if (written.empty() && number != 0) {
        throw BadValue("is ambiguous without a % sign; write a half as 50%");
    }
    if (!written.empty() && written != "%") throw BadValue(malformed);
    if (number < least || number > most)
        throw_out_of_range(fmt::format("{}%", least), fmt::format("{}%", most));
    return number / 100;
}

std::uint64_t Size::operator()(std::string_view written) const {
    constexpr const char* malformed = "is not a size; write it as in 512B, 2KB or 64MiB";
    const double number = take_number(written, malformed);
    if (written.empty() && number != 0) {
        throw BadValue("is ambiguous without a unit; add B, KiB, MiB or GiB, as in 512B or 64MiB");
    }
    if (written.size() == 1 && std::string_view("KMGT").contains(upper(written))) {
        throw BadValue(fmt::format("is ambiguous; write {0}B for powers of 1000, or {0}iB for powers of 1024",
                                   upper(written)));
    }
    const auto scale = written.empty() ? 1.0 : scale_of(written, size_units);
    if (!scale) throw BadValue(malformed);
    const double bytes = std::round(number * *scale);
    if (bytes < static_cast<double>(least) || bytes > static_cast<double>(most)) {
        throw_out_of_range(size_text(least), size_text(most));
    }
    return static_cast<std::uint64_t>(bytes);
}

Rate rate(std::string_view written) {
    constexpr const char* malformed = "is not a rate; write it as in 100/s, 600/m or 5/10s";
    const double requests = take_number(written, malformed);
    if (written.empty())
        throw BadValue("is ambiguous without a period; add one, as in 100/s, 600/m or 5/10s");
    constexpr std::array<std::string_view, 3> separators{"/", "r/", "per "};
    const auto* separator =
        std::ranges::find_if(separators, [&](auto each) { return written.starts_with(each); });
    if (separator == separators.end()) throw BadValue(malformed);
    written = trim(written.substr(separator->size()));

    Duration period{};
    try {
        period = timeout(scale_of(written, time_units) ? "1" + std::string(written) : std::string(written));
    } catch (const BadValue&) {
        throw BadValue(malformed);
    }
    const double per_second = requests / to_seconds(period);
    if (std::max(requests, per_second) > count.most || per_second < 1 / to_seconds(longest_duration)) {
        throw_out_of_range("1/366d", fmt::format("{}/s", count.most));
    }
    return {requests, period};
}

std::size_t index_of(std::string_view written, const std::vector<std::string_view>& words) {
    const auto found = std::ranges::find(words, lower(trim(written)));
    if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
    if (const auto meant = closest(written, words)) {
        throw BadValue(fmt::format("is not a choice here; did you mean {}?", *meant));
    }
    std::string choices;
    for (const std::string_view word : words) {
        if (!choices.empty()) choices += word == words.back() ? " or " : ", ";
        choices += word;
    }
    throw BadValue("is not a choice here; write " + choices);
}

}  // namespace stopbank::config::parse
