#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stopbank::net {

// A range of IP addresses, or all Unix sockets.
class Network {
public:
    // From an IP address, or "unix".
    static std::optional<Network> of_host(std::string_view text);
    // The same, or an address with a "/bits".
    static std::optional<Network> parse(std::string_view text);

    [[nodiscard]] bool contains(const Network& host) const;
    // Of a single host: the one way to write it.
    [[nodiscard]] std::string address() const;
    bool operator==(const Network&) const = default;

private:
    int family_ = 0;
    unsigned bits_ = 0;
    std::array<std::uint8_t, 16> bytes_{};
};

}  // namespace stopbank::net
