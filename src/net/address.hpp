#pragma once

#include <netinet/in.h>
#include <sys/un.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stopbank::net {

// An IPv4 or IPv6 address and port, or the path of a Unix socket.
class Address {
public:
    // From "ip:port", "[ip]:port" or "unix:path".
    static std::optional<Address> parse(std::string_view text);
    static Address of_socket(int descriptor);

    [[nodiscard]] std::string ip() const;  // "unix" for a Unix socket
    [[nodiscard]] std::uint16_t port() const;
    [[nodiscard]] std::string text() const;
    // Only this machine can reach it.
    [[nodiscard]] bool loopback() const;
    [[nodiscard]] bool is_unix() const { return family() == AF_UNIX; }
    [[nodiscard]] const char* path() const { return storage_.local.sun_path; }

    [[nodiscard]] int family() const { return storage_.any.sa_family; }
    [[nodiscard]] const sockaddr* data() const { return &storage_.any; }
    [[nodiscard]] sockaddr* data() { return &storage_.any; }
    [[nodiscard]] socklen_t size() const {
        return family() == AF_INET    ? sizeof storage_.v4
               : family() == AF_INET6 ? sizeof storage_.v6
                                      : sizeof storage_.local;
    }

private:
    union {
        sockaddr_un local;
        sockaddr_in6 v6;
        sockaddr_in v4;
        sockaddr any;
    } storage_{};
};

}  // namespace stopbank::net
