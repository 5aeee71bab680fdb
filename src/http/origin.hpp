#pragma once

// One thread's connections to the servers that it calls.

#include <cstddef>
#include <memory>

#include "http/stream.hpp"
#include "net/socket.hpp"

namespace stopbank::http {

// What a thread's connections to all origins have in common.
class Client {
public:
    class Connection : public net::Retirable, public net::Listed {
    public:
        virtual bool close_if_idle() = 0;
        virtual void break_off() = 0;
    };

    explicit Client(net::Loop& loop) : loop_(loop) {}
    Client(const Client&) = delete;
    Client& operator=(const Client&) = delete;
    ~Client() { close_all(); }

    // Listeners hear that their streams are broken.
    void close_all();

    // For when descriptors have run out.
    void close_some_idle_connections();

    std::size_t max_idle = 1024;
    std::size_t max_head_bytes = std::size_t{64} << 10U;

private:
    friend class Http1ClientConnection;
    friend class Http2ClientConnection;

    net::Loop& loop_;
    std::size_t idle_ = 0;
    Head received_;  // shared, since each head is handled as soon as it is parsed
    net::List<Connection> connections_;
};

enum class Reuse : std::uint8_t {
    any,
    checked,  // only a connection that the kernel still holds open: for a request that cannot be sent twice
    none,
    tunnel,  // an HTTP/1.1 connection of its own, whatever the origin usually speaks
};

// How to speak to a server.
struct Transport {
    bool http2 = false;
    std::shared_ptr<const net::TlsContext> tls;
    std::string server_name;  // which its certificate must bear

    [[nodiscard]] bool same_protocols(const Transport& other) const {
        return http2 == other.http2 && !tls == !other.tls;
    }
};

// One server, and the connections to it that can take a request. Its connections keep it alive.
class Origin : public std::enable_shared_from_this<Origin> {
public:
    struct PoolTag;
    using Pooled = boost::intrusive::list_base_hook<net::SelfUnlinking, boost::intrusive::tag<PoolTag>>;

    Origin(Client& client, const net::Address& address, Transport transport = {})
        : client_(client), transport_(std::move(transport)), address_(address) {}

    // The connection may afterwards stay idle for `keep_alive`.
    Stream& open(Stream::Listener& listener, Reuse reuse, Duration keep_alive);
    // Closes the idle connections, and the others as they finish.
    void retire();

    [[nodiscard]] bool secure() const { return transport_.tls != nullptr; }
    // Why the last connection that could not be made failed. A fixed text.
    [[nodiscard]] const char* last_failure() const { return last_failure_; }

private:
    friend class Http1ClientConnection;
    friend class Http2ClientConnection;
    using Pool = boost::intrusive::list<Pooled, boost::intrusive::base_hook<Pooled>,
                                        boost::intrusive::constant_time_size<false>>;

    Stream& open_http2(Stream::Listener& listener, Reuse reuse, Duration keep_alive);
    void connect(net::Socket& socket, bool http2);
    Breakage note_failure(const net::Socket& socket, int error, bool http2);

    Client& client_;
    Pool idle_;  // HTTP/1.1. Last in, first out, so that connections beyond the need grow old and close
    Pool multiplexed_;
    std::uint32_t stream_limit_ = 100;  // as the server last stated it; until then, the least that is usual
    bool retired_ = false;
    Transport transport_;
    net::TlsTicket ticket_;
    const char* last_failure_ = "";
    net::Address address_;
};

}  // namespace stopbank::http
