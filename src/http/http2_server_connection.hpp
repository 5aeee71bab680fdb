#pragma once

// A caller's HTTP/2 connection. While any stream has a listener, the timeouts are the listeners'.

#include "http/http2_session.hpp"
#include "http/server.hpp"

namespace stopbank::http {

// How every HTTP/2 connection begins, with or without TLS.
inline constexpr std::string_view http2_preface = "PRI * HTTP/2.0\r\n";

class Http2ServerConnection final : public Server::Connection, private Http2Session {
public:
    // The socket's input still holds the preface.
    Http2ServerConnection(Server& server, std::unique_ptr<net::Socket> socket, Caller caller);

    void drain() override;
    bool close_if_idle() override;
    void close() override { shut(0); }
    [[nodiscard]] std::size_t held_bytes(TimePoint unmoved_since) const override;

private:
    class Request;

    bool takes_input() override { return server_.turnstile_.admits(ticket_, *socket_); }
    void on_block(const Block& block) override;
    void on_channel_closed(Http2Channel& channel, std::uint32_t error) override;
    void on_channel_released() override;
    void on_partial_block() override { head_timer_.set(block_begun_at_ + server_.limits.head_timeout); }
    void on_finished() override;
    void on_closed(int error) override;
    void on_timer();
    void say_goodbye();
    void close_when_delivered();

    Server& server_;
    Caller caller_;
    Turnstile::Ticket ticket_;
    std::uint32_t listened_ = 0;
    std::uint64_t requests_ = 0;
    std::uint64_t resets_ = 0;
    bool said_goodbye_ = false;
    bool finished_ = false;
    net::Timer timer_;
    net::Timer head_timer_;
    net::Timer goodbye_timer_;
};

}  // namespace stopbank::http
