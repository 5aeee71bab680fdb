#pragma once

// The small pieces of HTTP's syntax. All of it is ASCII, whatever the locale.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>

namespace stopbank::http {

constexpr char lower(char byte) {
    return byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte + ('a' - 'A')) : byte;
}

// Without regard to case.
constexpr bool same_text(std::string_view a, std::string_view b) {
    return a.size() == b.size() && (a == b || std::ranges::equal(a, b, {}, lower, lower));
}

using ByteSet = std::array<bool, 256>;

constexpr ByteSet letters_digits_and(std::string_view others) {
    ByteSet set{};
    for (char byte = '0'; byte <= 'z'; ++byte)
        set[byte] = byte <= '9' || (lower(byte) >= 'a' && lower(byte) <= 'z');
    for (const char byte : others) set[byte] = true;
    return set;
}

constexpr std::string_view trimmed(std::string_view text) {
    while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    return text;
}

// Takes the text before the first `separator`, and the separator, off the front.
constexpr std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view taken = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(taken.size() + 1, text.size()));
    return taken;
}

// Visits the members of a list such as `a, b=1` as (name, value).
template <class Visit>
void for_each_member(std::string_view list, Visit visit) {
    while (!list.empty()) {
        std::string_view member = take_until(list, ',');
        const std::string_view name = trimmed(take_until(member, '='));
        if (!name.empty()) visit(name, trimmed(member));
    }
}

// Digits only. A number too large to hold reads as the largest that can be.
inline std::optional<std::uint64_t> whole_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (text.empty() || end != text.end()) return std::nullopt;
    return error == std::errc{} ? number : std::numeric_limits<std::uint64_t>::max();
}

// Copies the text and returns the place after it.
inline char* put(char* place, std::string_view text) {
    if (!text.empty()) std::memcpy(place, text.data(), text.size());
    return place + text.size();
}

// A number as text, held in place.
class Digits {
public:
    static constexpr std::size_t longest = 20;

    Digits() = default;
    explicit Digits(std::uint64_t number, int base = 10)
        : size_(static_cast<std::size_t>(std::to_chars(text_.begin(), text_.end(), number, base).ptr -
                                         text_.begin())) {}

    Digits& followed_by(std::string_view suffix) {
        put(text_.data() + size_, suffix);
        size_ += suffix.size();
        return *this;
    }
    [[nodiscard]] std::string_view view() const { return {text_.data(), size_}; }

private:
    std::array<char, longest + 4> text_{};
    std::size_t size_ = 0;
};

}  // namespace stopbank::http
