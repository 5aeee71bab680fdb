#pragma once

// The connections that callers have made to one thread.

#include <cstddef>
#include <functional>

#include "http/stream.hpp"
#include "http/turnstile.hpp"
#include "net/socket.hpp"

namespace stopbank::http {

struct ServerLimits {
    std::size_t max_head_bytes = std::size_t{64} << 10U;
    std::uint32_t max_streams = 1000;
    Duration head_timeout = std::chrono::seconds(10);
    Duration keep_alive = std::chrono::seconds(75);
    Duration idle_timeout = std::chrono::seconds(60);  // for the caller to take the end of a response
};

// How a listener treats its connections.
struct Entrance {
    std::shared_ptr<const net::TlsContext> tls;
    // For a listener that only redirects: the port of the one with TLS, or zero if it is elsewhere.
    std::optional<std::uint16_t> redirect_port;
};

class Server {
public:
    // Closing a connection that was just used would race with the caller's next request.
    static constexpr Duration settled_after = std::chrono::seconds(1);
    // Time for a caller to finish sending, and to read the last response, before a close that might reset it.
    static constexpr Duration closing_time = std::chrono::seconds(10);
    class Connection : public net::Retirable, public net::Listed {
    public:
        // Finish the request in hand, if any, and then close.
        virtual void drain() = 0;
        // Closes, if the connection has gone without a request for a while.
        virtual bool close_if_idle() = 0;
        virtual void close() = 0;
        // As for a stream's listener.
        [[nodiscard]] virtual std::size_t held_bytes(TimePoint unmoved_since) const = 0;
        // Closes for want of memory, and says so if it can.
        virtual void shed() { close(); }
    };

    // `on_close` is called for each connection that closes.
    Server(net::Loop& loop, RequestHandler& handler, std::function<void()> on_close);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server() { close_all(); }

    void serve(net::Descriptor socket, const net::Address& peer, const Entrance& entrance = {});
    void drain();
    bool close_an_idle_connection();
    // Closes the connections that hold most, until `bytes` are freed. Returns how many.
    std::size_t shed_largest(std::size_t bytes, std::size_t least_held, TimePoint unmoved_since);
    void close_all();
    // How long input that has been read has waited for its turn.
    [[nodiscard]] Duration longest_wait() const { return turnstile_.longest_wait(); }

    ServerLimits limits;

private:
    friend class Http1ServerConnection;
    friend class Http2ServerConnection;
    // Every connection begins as HTTP/1, and turns to HTTP/2 if that is what it opens with.
    void switch_to_http2(Connection& connection, std::unique_ptr<net::Socket> socket, Caller caller);
    void retire(Connection& connection);
    [[nodiscard]] Duration lingering_time() const { return draining_ ? settled_after : closing_time; }

    net::Loop& loop_;
    RequestHandler& handler_;
    std::function<void()> on_close_;
    Turnstile turnstile_{loop_};
    bool draining_ = false;
    Head received_;  // shared, since each head is handled as soon as it is parsed
    net::List<Connection> connections_;
};

}  // namespace stopbank::http
