#include "net/network.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "net/spelling.hpp"

namespace stopbank::net {

std::optional<Network> Network::of_host(std::string_view text) {
    Network host;
    if (text == "unix") return host;
    if (text.contains('\0')) return std::nullopt;
    std::array<char, INET6_ADDRSTRLEN> terminated{};
    if (text.copy(terminated.data(), terminated.size() - 1) < text.size()) return std::nullopt;
    const bool v6 = text.contains(':');
    in6_addr bits{};
    if (inet_pton(v6 ? AF_INET6 : AF_INET, terminated.data(), &bits) != 1) return std::nullopt;
    // An IPv4 address within IPv6, however it is spelled, is that IPv4 address.
    const bool mapped = v6 && IN6_IS_ADDR_V4MAPPED(&bits);
    host.family_ = v6 && !mapped ? AF_INET6 : AF_INET;
    host.bits_ = v6 && !mapped ? 128 : 32;
    std::copy_n(bits.s6_addr + (mapped ? 12 : 0), host.bits_ / 8, host.bytes_.begin());
    return host;
}

std::optional<Network> Network::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    auto network = of_host(text.substr(0, slash));
    if (!network || slash == std::string_view::npos) return network;
    const auto bits = integer<unsigned>(text.substr(slash + 1));
    if (!bits || *bits > network->bits_) return std::nullopt;
    network->bits_ = *bits;
    return network;
}

std::string Network::address() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return family_ == 0 ? "unix" : inet_ntop(family_, bytes_.data(), text.data(), text.size());
}

bool Network::contains(const Network& host) const {
    const unsigned whole = bits_ / 8;
    if (family_ != host.family_ || !std::equal(bytes_.begin(), bytes_.begin() + whole, host.bytes_.begin()))
        return false;
    return bits_ % 8 == 0 || (bytes_[whole] ^ host.bytes_[whole]) >> (8 - bits_ % 8) == 0;
}

}  // namespace stopbank::net
