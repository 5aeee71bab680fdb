#include "http/origin.hpp"

#include <cstring>

#include "http/http1_client_connection.hpp"
#include "http/http2_client_connection.hpp"

namespace stopbank::http {

void Client::close_all() {
    while (!connections_.empty()) connections_.front().break_off();
}

void Client::close_some_idle_connections() {
    constexpr int most = 32;
    int closed = 0;
    for (auto next = connections_.begin(); next != connections_.end() && idle_ > 0 && closed < most;) {
        if ((next++)->close_if_idle()) ++closed;
    }
}

Stream& Origin::open(Stream::Listener& listener, Reuse reuse, Duration keep_alive) {
    if (transport_.http2 && reuse != Reuse::tunnel) return open_http2(listener, reuse, keep_alive);
    while (reuse != Reuse::none && !idle_.empty()) {
        auto& connection = static_cast<Http1ClientConnection&>(idle_.back());
        if (connection.usable(reuse)) return connection.begin(listener, keep_alive);
        connection.close_if_idle();
    }
    return (new Http1ClientConnection(shared_from_this()))->begin(listener, keep_alive);
}

Stream& Origin::open_http2(Stream::Listener& listener, Reuse reuse, Duration keep_alive) {
    for (Pooled& pooled : multiplexed_) {
        auto& connection = static_cast<Http2ClientConnection&>(pooled);
        if (connection.has_room(reuse)) return connection.begin(listener, keep_alive);
    }
    auto& connection = *new Http2ClientConnection(shared_from_this());
    if (!retired_) multiplexed_.push_back(connection);
    return connection.begin(listener, keep_alive);
}

void Origin::retire() {
    retired_ = true;
    while (!idle_.empty()) static_cast<Http1ClientConnection&>(idle_.back()).close_if_idle();
    while (!multiplexed_.empty()) static_cast<Http2ClientConnection&>(multiplexed_.back()).retire();
}

void Origin::connect(net::Socket& socket, bool http2) {
    const net::TlsSession::Target target{transport_.server_name, http2, ticket_};
    socket.connect(address_, secure() ? std::make_unique<net::TlsSession>(transport_.tls, target) : nullptr);
}

Breakage Origin::note_failure(const net::Socket& socket, int error, bool http2) {
    if (socket.tls() != nullptr && socket.tls()->failure() != nullptr) {
        last_failure_ = socket.tls()->failure();
    } else if (error == 0 || error == EPROTO) {
        last_failure_ = http2 ? "the server does not speak HTTP/2" : "the server closed the connection";
    } else {
        last_failure_ = strerrordesc_np(error);
    }
    // With no port left to call from, connect says that the address is not available. It says the same of an
    // IPv6 address on a machine without IPv6, which another endpoint may well not share.
    const bool out_of_ports = error == EADDRNOTAVAIL && address_.family() == AF_INET;
    return net::is_shortage(error) || out_of_ports ? Breakage::shortage : Breakage::unreachable;
}

}  // namespace stopbank::http
