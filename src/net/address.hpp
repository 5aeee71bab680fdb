#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stopbank::net {

// An IPv4 or IPv6 address and port.
class Address {
public:
    // From "ip:port" or "[ip]:port".
    static std::optional<Address> parse(std::string_view text);
    static Address of_socket(int descriptor);

    [[nodiscard]] std::string ip() const;  // an IPv4 address mapped into IPv6 reads as IPv4
    [[nodiscard]] std::uint16_t port() const;
    [[nodiscard]] std::string text() const;
    [[nodiscard]] bool loopback() const;

    [[nodiscard]] int family() const { return storage_.any.sa_family; }
    [[nodiscard]] const sockaddr* data() const { return &storage_.any; }
    [[nodiscard]] sockaddr* data() { return &storage_.any; }
    [[nodiscard]] socklen_t size() const {
        return family() == AF_INET ? sizeof storage_.v4 : sizeof storage_;
    }

private:
    union {
        sockaddr_in6 v6;
        sockaddr_in v4;
        sockaddr any;
    } storage_{};
};

}  // namespace stopbank::net
