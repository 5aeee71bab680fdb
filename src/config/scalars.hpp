#pragma once

// Parsers of single values, as people write them. Each throws BadValue.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/text.hpp"
#include "stopbank/time.hpp"

namespace stopbank::config::parse {

std::string text(std::string_view written);
// One line, not empty.
std::string line(std::string_view written);

// Absent unless it is true, false, on, off, yes or no.
std::optional<bool> switch_word(std::string_view written);
bool boolean(std::string_view written);

Duration duration(std::string_view written);
// At least a millisecond, the step of the gateway's timers.
Duration timeout(std::string_view written);

struct Whole {
    std::uint32_t least;
    std::uint32_t most;

    std::uint32_t operator()(std::string_view written) const;
};

// Far above any real limit, and leaves room to add a few in 32 bits.
inline constexpr Whole count{1, 1'000'000'000};
inline constexpr Whole count_or_zero{0, count.most};
inline constexpr Whole workers{1, 1024};

struct Number {
    double least;
    double most;

    double operator()(std::string_view written) const;
};

// Its bounds are percentages, and its result is a fraction.
struct Percentage {
    double least;
    double most;

    double operator()(std::string_view written) const;
};

struct Size {
    std::uint64_t least = 0;
    std::uint64_t most = std::uint64_t{1} << 50U;

    std::uint64_t operator()(std::string_view written) const;
};

struct Rate {
    double count;
    Duration period;
};

Rate rate(std::string_view written);

std::size_t index_of(std::string_view written, const std::vector<std::string_view>& words);

template <class Meaning>
auto one_of(std::initializer_list<std::pair<std::string_view, Meaning>> choices) {
    std::vector<std::string_view> words;
    std::vector<Meaning> meanings;
    for (const auto& [word, meaning] : choices) {
        words.push_back(word);
        meanings.push_back(meaning);
    }
    return
        [words, meanings](std::string_view written) -> Meaning { return meanings[index_of(written, words)]; };
}

}  // namespace stopbank::config::parse
