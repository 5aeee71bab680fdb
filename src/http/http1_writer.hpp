#pragma once

// Writes one HTTP/1.1 message after another to a socket.

#include <string_view>

#include "http/message.hpp"
#include "net/socket.hpp"

namespace stopbank::http {

// Every response begins with this.
inline constexpr std::string_view response_opening = "HTTP/1.1 ";

enum class Framing : std::uint8_t {
    none,  // a message that can have no body
    empty,
    length,
    chunked,
    until_close,
};

class Http1Writer {
public:
    explicit Http1Writer(net::Socket& socket) : socket_(socket) {}

    void request_head(const Head& head);
    // `connection` is a whole line, or empty.
    void response_head(const Head& head, Framing framing, std::string_view connection);
    // Sends the first bytes of the next response before the rest is known.
    void open_response();

    // From here on, bodies go as they are.
    void open_tunnel() { framing_ = Framing::until_close; }

    void body(std::string_view bytes);
    [[nodiscard]] bool takes_pipe() const { return framing_ == Framing::length && socket_.tls() == nullptr; }
    void body(net::Pipe& pipe);
    void end(const Fields& trailers);

    // Whether less has been written than the stated length, so that the next message would be taken for the
    // rest.
    [[nodiscard]] bool owes_bytes() const { return framing_ == Framing::length && owed_ != 0; }
    [[nodiscard]] Framing framing() const { return framing_; }

private:
    net::Socket& socket_;
    std::uint64_t owed_ = 0;
    Framing framing_ = Framing::none;
    bool opened_ = false;
};

}  // namespace stopbank::http
