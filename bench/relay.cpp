// usage: relay PORT UPSTREAM_PORT
// The least that a proxy can cost: it joins each caller to a connection of its own to the upstream, and
// passes bytes on unread, with one read and one write. It is for small messages on loopback only.

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

namespace {

int require(int result, const char* what) {
    if (result >= 0) return result;
    std::perror(what);
    std::_Exit(1);
}

// `attach` is bind or connect.
int socket_at(const char* port, int (*attach)(int, const sockaddr*, socklen_t)) {
    const int descriptor = require(socket(AF_INET, SOCK_STREAM, 0), "socket");
    const int on = 1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(static_cast<std::uint16_t>(std::stoi(port))),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    require(attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address), port);
    return descriptor;
}

class Relay {
public:
    Relay(const char* port, const char* upstream_port)
        : listener_(socket_at(port, bind)), upstream_port_(upstream_port) {
        require(listen(listener_, SOMAXCONN), "listen");
        watch(listener_, EPOLLIN);
    }

    [[noreturn]] void run() {
        for (std::array<epoll_event, 256> events{};;) {
            const int count = require(epoll_wait(epoll_, events.data(), events.size(), -1), "epoll_wait");
            for (const epoll_event& event : std::span(events).first(count))
                event.data.fd == listener_ ? accept_caller() : pass_on(event.data.fd);
        }
    }

private:
    void watch(int descriptor, std::uint32_t events) const {
        epoll_event event{.events = events, .data = {.fd = descriptor}};
        require(epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
    }

    void accept_caller() {
        const int caller = require(accept(listener_, nullptr, nullptr), "accept");
        const int upstream = socket_at(upstream_port_, connect);
        partners_.at(caller) = upstream;
        partners_.at(upstream) = caller;
        watch(caller, EPOLLIN | EPOLLET);
        watch(upstream, EPOLLIN | EPOLLET);
    }

    void pass_on(int from) {
        const ssize_t count = recv(from, bytes_.data(), bytes_.size(), MSG_DONTWAIT);
        if (count > 0) {
            send(partners_[from], bytes_.data(), count, MSG_NOSIGNAL);
        } else if (count == 0 || (errno != EAGAIN && errno != EBADF)) {
            close(partners_[from]);
            close(from);
        }
    }

    int epoll_ = require(epoll_create1(0), "epoll_create1");
    int listener_;
    const char* upstream_port_;
    std::vector<int> partners_ = std::vector<int>(65536);  // by descriptor
    std::vector<char> bytes_ = std::vector<char>(65536);
};

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) return 2;
    Relay(arguments[1], arguments[2]).run();
}
