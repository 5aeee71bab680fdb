#include "net/spelling.hpp"

#include <algorithm>
#include <ranges>

#include "net/network.hpp"

namespace stopbank::net {
namespace {

// RFC 1035, section 2.3.4, as text.
constexpr std::size_t longest_name = 253;
constexpr std::size_t longest_label = 63;

constexpr std::string_view label_bytes = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
constexpr std::string_view digits = label_bytes.substr(0, 10);

}  // namespace

std::optional<std::string> canonical_address(std::string_view text) {
    return text == "unix" ? std::nullopt : Network::of_host(text).transform(&Network::address);
}

HostName judge_host_name(std::string_view name) {
    if (name.ends_with('.')) name.remove_suffix(1);
    if (name.empty() || name.size() > longest_name) return HostName::malformed;
    std::string_view label;
    for (const auto part : std::views::split(name, '.')) {
        label = std::string_view(part);
        if (label.empty() || label.size() > longest_label ||
            label.find_first_not_of(label_bytes) != label.npos)
            return HostName::malformed;
    }
    return label.find_first_not_of(digits) == label.npos ? HostName::numeric : HostName::sound;
}

}  // namespace stopbank::net
