#pragma once

// How numbers and hosts are written.

#include <charconv>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>

namespace stopbank::net {

// All of the text must be a decimal number that fits.
template <std::integral Integer>
std::optional<Integer> integer(std::string_view text) {
    Integer value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// As in a URL, where an IPv6 address has brackets.
inline std::string bracketed(const std::string& host) {
    return host.contains(':') ? "[" + host + "]" : host;
}

// The one spelling of an IP address, or nothing if the text is not one.
std::optional<std::string> canonical_address(std::string_view text);

// Its labels and its length are sound. One whose last label is a number is a mistyped address.
enum class HostName { sound, malformed, numeric };
HostName judge_host_name(std::string_view name);

}  // namespace stopbank::net
