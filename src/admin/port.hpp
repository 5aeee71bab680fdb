#pragma once

// Serves the admin API on the control thread's loop, so that it answers however busy the workers are.

#include <memory>

#include "admin/api.hpp"
#include "http/server.hpp"
#include "net/acceptor.hpp"

namespace stopbank::admin {

class Port final : private http::RequestHandler, private net::Acceptor::Owner {
public:
    Port(net::Loop& loop, Controls& controls);

    // Each from posted work or a timer.
    void open(net::ListeningSocket socket, std::string token);
    void close();

private:
    class Visit;

    void on_request(http::ServerStream& stream, const http::Head& head) override;
    void on_unreadable(http::ServerStream& stream, const http::Fault& fault) override;
    bool make_room() override;
    void on_connection(net::Descriptor connection, const net::Address& peer) override;
    void take_reading();

    net::Loop& loop_;
    Controls& controls_;
    Access access_;
    Recent recent_;
    net::Timer reading_timer_;
    std::size_t connections_ = 0;
    http::Server server_;
    std::unique_ptr<net::Acceptor> acceptor_;
};

}  // namespace stopbank::admin
