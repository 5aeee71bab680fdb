#include "net/acceptor.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <filesystem>

namespace stopbank::net {
namespace {

constexpr int backlog = 65535;  // the kernel lowers it to net.core.somaxconn
constexpr int accepts_per_turn = 64;
constexpr Duration rest_time = std::chrono::milliseconds(10);

bool has_backlog(const Descriptor& socket) {
    pollfd question{.fd = socket.get(), .events = POLLIN};
    return poll(&question, 1, 0) > 0;
}

// A socket's file outlives its process. One that nobody answers is only in the way.
void remove_if_abandoned(const Address& address) {
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const bool refused = connect(probe.get(), address.data(), address.size()) != 0 && errno == ECONNREFUSED;
    if (refused && std::filesystem::is_socket(address.path())) std::filesystem::remove(address.path());
}

}  // namespace

ListeningSocket listen_on(const Address& address) {
    const std::string what = "cannot listen on " + address.text();
    Descriptor descriptor(
        checked(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), what));
    const auto enable = [&](int level, int option) {
        const int on = 1;
        checked(setsockopt(descriptor.get(), level, option, &on, sizeof on), what);
    };
    if (address.is_unix()) {
        remove_if_abandoned(address);
    } else {
        enable(SOL_SOCKET, SO_REUSEADDR);
        enable(IPPROTO_TCP, TCP_NODELAY);  // accepted sockets inherit it
    }
    if (address.family() == AF_INET6) enable(IPPROTO_IPV6, IPV6_V6ONLY);
    checked(bind(descriptor.get(), address.data(), address.size()), what);
    checked(listen(descriptor.get(), backlog), what);
    return std::make_shared<const Descriptor>(std::move(descriptor));
}

Acceptor::Acceptor(Loop& loop, ListeningSocket socket, Owner& owner)
    : loop_(loop), socket_(std::move(socket)), owner_(owner), restart_(loop, [this] { start(); }) {
    start();
}

Acceptor::~Acceptor() {
    loop_.unwatch(socket_->get());
}

// Level-triggered, so that a connection which one worker leaves is still offered.
void Acceptor::start() {
    if (loop_.watch(socket_->get(), EPOLLIN | EPOLLEXCLUSIVE, *this) != 0) rest();
}

void Acceptor::rest() {
    loop_.unwatch(socket_->get());
    restart_.set(loop_.now() + rest_time);
}

void Acceptor::on_events(std::uint32_t /*events*/) {
    if (accept_one()) accept_up_to(accepts_per_turn);
}

void Acceptor::accept_backlog() {
    accept_up_to(backlog);
}

// Asking first is cheaper than an accept that fails, and no idle connection is closed for nothing.
void Acceptor::accept_up_to(int most) {
    for (int count = 0; count < most && has_backlog(*socket_) && accept_one();) ++count;
}

bool Acceptor::accept_one() {
    if (!owner_.make_room()) {
        rest();
        return false;
    }
    Address peer;
    socklen_t size = peer.size();
    Descriptor connection(accept4(socket_->get(), peer.data(), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (connection) {
        owner_.on_connection(std::move(connection), peer);
        return true;
    }
    const bool shortage = is_shortage(errno);
    owner_.on_no_connection(shortage);
    if (shortage) rest();
    return false;
}

}  // namespace stopbank::net
