#include "http/origin.hpp"

#include "http/http1_client_connection.hpp"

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
    while (reuse != Reuse::none && !idle_.empty()) {
        auto& connection = static_cast<Http1ClientConnection&>(idle_.back());
        if (connection.usable(reuse)) return connection.begin(listener, keep_alive);
        connection.close_if_idle();
    }
    return (new Http1ClientConnection(shared_from_this()))->begin(listener, keep_alive);
}

void Origin::retire() {
    retired_ = true;
    while (!idle_.empty()) static_cast<Http1ClientConnection&>(idle_.back()).close_if_idle();
}

}  // namespace stopbank::http
