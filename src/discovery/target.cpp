#include "discovery/target.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <limits>

namespace stopbank::discovery {
namespace {

// RFC 1035, section 2.3.4, as text.
constexpr std::size_t max_name_bytes = 253;
constexpr std::size_t max_label_bytes = 63;

bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool is_label_character(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_';
}

bool is_host_name(std::string_view name) {
    if (name.ends_with('.')) name.remove_suffix(1);
    if (name.size() > max_name_bytes) return false;
    while (true) {
        const std::string_view label = name.substr(0, name.find('.'));
        if (label.empty() || label.size() > max_label_bytes) return false;
        if (!std::ranges::all_of(label, is_label_character)) return false;
        // One that ends in a number is a mistyped address.
        if (label.size() == name.size()) return !std::ranges::all_of(label, is_digit);
        name.remove_prefix(label.size() + 1);
    }
}

}  // namespace

std::optional<std::string> canonical_address(std::string_view text) {
    std::array<char, INET6_ADDRSTRLEN> spelling{};
    if (text.size() >= spelling.size() || text.contains('\0')) return std::nullopt;
    std::ranges::copy(text, spelling.begin());
    const int family = text.contains(':') ? AF_INET6 : AF_INET;
    in6_addr bits{};
    if (inet_pton(family, spelling.data(), &bits) != 1) return std::nullopt;
    if (family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&bits)) {
        return inet_ntop(AF_INET, &bits.s6_addr[12], spelling.data(), spelling.size());
    }
    return inet_ntop(family, &bits, spelling.data(), spelling.size());
}

std::optional<Target> make_target(std::string_view host, std::int64_t port) {
    if (port < 1 || port > std::numeric_limits<std::uint16_t>::max()) return std::nullopt;
    Target target{.port = static_cast<std::uint16_t>(port)};
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    if (auto address = canonical_address(host)) {
        // An instance that registered what it listens on: a call to that would reach this machine instead.
        if (*address == "0.0.0.0" || *address == "::") return std::nullopt;
        target.host = std::move(*address);
        return target;
    }
    if (!is_host_name(host)) return std::nullopt;
    target.host = host;
    target.named = true;
    return target;
}

}  // namespace stopbank::discovery
