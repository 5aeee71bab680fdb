#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stopbank::config {

// Thrown by a parser of single values. what() completes a sentence whose subject is the value, as in "has no
// unit; add one", and repeats no part of it: only the caller knows whether the value may be shown.
class BadValue : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// A bad value that is never shown.
class BadSecret : public BadValue {
public:
    using BadValue::BadValue;
};

constexpr bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

constexpr bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

constexpr bool is_control(char c) {
    return static_cast<unsigned char>(c) < ' ' || c == '\x7f';
}

template <class Item>
void add_once(std::vector<Item>& items, const Item& item) {
    if (!std::ranges::contains(items, item)) items.push_back(item);
}

bool is_number(std::string_view text);
// Not empty, and made of letters, digits and `others`.
bool is_word(std::string_view text, std::string_view others);
std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// Fit for one line of a message: shortened, with what cannot be seen spelled out.
std::string printable(std::string_view text);
// The same for a key, without a value that has run into it and may be a secret.
std::string printable_key(std::string_view key);
// The sentence that `bad` completes.
std::string describe(std::string_view written, const BadValue& bad);

// The candidate of which `word` is most likely a misspelling.
std::optional<std::string_view> closest(std::string_view word,
                                        const std::vector<std::string_view>& candidates);

}  // namespace stopbank::config
