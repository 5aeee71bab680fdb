#include "net/address.hpp"

#include <arpa/inet.h>

#include <array>

#include <fmt/core.h>

#include "net/descriptor.hpp"
#include "net/spelling.hpp"

namespace stopbank::net {

std::optional<Address> Address::parse(std::string_view text) {
    Address address;
    if (constexpr std::string_view scheme = "unix:"; text.starts_with(scheme)) {
        sockaddr_un& local = address.storage_.local;
        local.sun_family = AF_UNIX;
        const std::size_t copied = text.copy(local.sun_path, sizeof local.sun_path - 1, scheme.size());
        return copied == text.size() - scheme.size() ? std::optional(address) : std::nullopt;
    }
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos) return std::nullopt;
    const auto port = integer<std::uint16_t>(text.substr(colon + 1));
    if (!port) return std::nullopt;

    const std::string_view host = text.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) {
        sockaddr_in6& v6 = address.storage_.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(*port)};
        const std::string bare(host.substr(1, host.size() - 2));
        if (inet_pton(AF_INET6, bare.c_str(), &v6.sin6_addr) != 1) return std::nullopt;
    } else {
        sockaddr_in& v4 = address.storage_.v4 = {.sin_family = AF_INET, .sin_port = htons(*port)};
        if (inet_pton(AF_INET, std::string(host).c_str(), &v4.sin_addr) != 1) return std::nullopt;
    }
    return address;
}

Address Address::of_socket(int descriptor) {
    Address address;
    socklen_t size = address.size();
    checked(getsockname(descriptor, address.data(), &size), "getsockname");
    return address;
}

std::string Address::ip() const {
    const auto dotted = [](const void* bytes) {
        const auto* octet = static_cast<const unsigned char*>(bytes);
        return fmt::format("{}.{}.{}.{}", octet[0], octet[1], octet[2], octet[3]);
    };
    if (is_unix()) return "unix";
    if (family() == AF_INET) return dotted(&storage_.v4.sin_addr);
    const in6_addr& v6 = storage_.v6.sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(&v6)) return dotted(&v6.s6_addr[12]);
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET6, &v6, text.data(), text.size());
}

std::uint16_t Address::port() const {
    return ntohs(family() == AF_INET ? storage_.v4.sin_port : storage_.v6.sin6_port);
}

std::string Address::text() const {
    if (is_unix()) return fmt::format("unix:{}", path());
    return fmt::format("{}:{}", bracketed(ip()), port());
}

bool Address::loopback() const {
    const std::string host = ip();
    return is_unix() || host.starts_with("127.") || host == "::1";
}

}  // namespace stopbank::net
