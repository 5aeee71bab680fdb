#pragma once

// One instance of the sample service: a few workers behind a first-in, first-out backlog. Like most servers,
// it does the work of a request even when the caller has left.
//
// Every request that it has accepted is in `working_` or in `backlog_`, and the backlog is empty while a
// worker is free.

#include <list>
#include <memory>

#include "http/server.hpp"
#include "net/acceptor.hpp"
#include "stopbank/random.hpp"

namespace stopbank::demo {

class Instance final : private http::RequestHandler, private net::Acceptor::Owner {
public:
    // Listens on a free loopback port.
    Instance(net::Loop& loop, std::uint64_t seed);
    ~Instance();

    [[nodiscard]] const net::Address& address() const { return address_; }
    // While down, it refuses connections, and has lost its work. From posted work or a timer.
    void set_up(bool up);

private:
    class Task;

    void on_request(http::ServerStream& stream, const http::Head& head) override;
    void on_unreadable(http::ServerStream& stream, const http::Fault& fault) override;
    void on_connection(net::Descriptor connection, const net::Address& peer) override;
    void start_work();
    void finish_work();

    net::Loop& loop_;
    Random random_;
    net::ListeningSocket reservation_;
    net::Address address_;
    std::list<Task> working_;  // the first to finish is first
    std::list<Task> backlog_;
    net::Timer timer_;
    http::Server server_;
    std::unique_ptr<net::Acceptor> acceptor_;
};

}  // namespace stopbank::demo
