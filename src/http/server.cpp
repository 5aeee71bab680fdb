#include "http/server.hpp"

#include "http/http1_server_connection.hpp"
#include "http/http2_server_connection.hpp"

namespace stopbank::http {
namespace {

constexpr int connections_to_search = 256;

}  // namespace

Server::Server(net::Loop& loop, RequestHandler& handler, std::function<void()> on_close)
    : loop_(loop), handler_(handler), on_close_(std::move(on_close)) {}

void Server::close_all() {
    while (!connections_.empty()) connections_.front().close();
}

void Server::serve(net::Descriptor socket, const net::Address& peer, const Entrance& entrance) {
    connections_.push_back(*new Http1ServerConnection(*this, std::move(socket), peer, entrance));
}

void Server::switch_to_http2(Connection& connection, std::unique_ptr<net::Socket> socket, Caller caller) {
    connection.unlink();
    loop_.retire(std::unique_ptr<Connection>(&connection));
    connections_.push_back(*new Http2ServerConnection(*this, std::move(socket), std::move(caller)));
}

void Server::retire(Connection& connection) {
    connection.unlink();
    loop_.retire(std::unique_ptr<Connection>(&connection));
    on_close_();
}

void Server::drain() {
    draining_ = true;
    for (Connection& connection : connections_) connection.drain();
}

// The list turns like a clock's hand, so requests need not keep it in order.
bool Server::close_an_idle_connection() {
    for (int count = 0; count < connections_to_search && !connections_.empty(); ++count) {
        Connection& connection = connections_.front();
        if (connection.close_if_idle()) return true;
        connection.unlink();
        connections_.push_back(connection);
    }
    return false;
}

}  // namespace stopbank::http
