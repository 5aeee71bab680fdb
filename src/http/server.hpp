#pragma once

// The connections that callers have made to one thread.

#include <cstddef>
#include <functional>

#include "http/stream.hpp"
#include "net/address.hpp"
#include "net/loop.hpp"

namespace stopbank::http {

struct ServerLimits {
    std::size_t max_head_bytes = std::size_t{64} << 10U;
    Duration head_timeout = std::chrono::seconds(10);
    Duration keep_alive = std::chrono::seconds(75);
    Duration idle_timeout = std::chrono::seconds(60);  // for the caller to take the end of a response
};

class Server {
public:
    class Connection : public net::Retirable, public net::Listed {
    public:
        // Finish the request in hand, if any, and then close.
        virtual void drain() = 0;
        // Closes, if the connection has been between requests for a while.
        virtual bool close_if_idle() = 0;
        virtual void close() = 0;
    };

    // `on_close` is called for each connection that closes.
    Server(net::Loop& loop, RequestHandler& handler, std::function<void()> on_close);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server() { close_all(); }

    void serve(net::Descriptor socket, const net::Address& peer);
    void drain();
    bool close_an_idle_connection();
    void close_all();

    ServerLimits limits;

private:
    friend class Http1ServerConnection;
    void retire(Connection& connection);

    net::Loop& loop_;
    RequestHandler& handler_;
    std::function<void()> on_close_;
    bool draining_ = false;
    Head received_;  // shared, since each head is handled as soon as it is parsed
    net::List<Connection> connections_;
};

}  // namespace stopbank::http
