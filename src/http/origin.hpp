#pragma once

// One thread's connections to the servers that it calls.

#include <cstddef>
#include <memory>

#include "http/stream.hpp"
#include "net/address.hpp"
#include "net/loop.hpp"

namespace stopbank::http {

class Http1ClientConnection;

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

    net::Loop& loop_;
    std::size_t idle_ = 0;
    Head received_;  // shared, since each head is handled as soon as it is parsed
    net::List<Connection> connections_;
};

enum class Reuse : std::uint8_t {
    any,
    checked,  // only a connection that the kernel still holds open: for a request that cannot be sent twice
    none,
};

// One server, and the idle connections to it. Its connections keep it alive.
class Origin : public std::enable_shared_from_this<Origin> {
public:
    struct IdleTag;
    using Idle = boost::intrusive::list_base_hook<net::SelfUnlinking, boost::intrusive::tag<IdleTag>>;

    Origin(Client& client, const net::Address& address) : client_(client), address_(address) {}

    // The connection may afterwards stay idle for `keep_alive`.
    Stream& open(Stream::Listener& listener, Reuse reuse, Duration keep_alive);
    // Closes the idle connections, and the others as they finish.
    void retire();

private:
    friend class Http1ClientConnection;

    Client& client_;
    net::Address address_;
    bool retired_ = false;
    // Last in, first out, so that connections beyond the need grow old and close.
    boost::intrusive::list<Idle, boost::intrusive::base_hook<Idle>,
                           boost::intrusive::constant_time_size<false>>
        idle_;
};

}  // namespace stopbank::http
