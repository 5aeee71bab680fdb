#pragma once

// One request and its response, as either end sees them, whatever the version of HTTP.
//
// No member of a stream calls its listener; the calls come from the loop. A stream is over, and neither
// side may use the other again, after `reset`, after `on_broken`, or once the response has ended:
// `send_end` on a server, `on_end` on a client.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "http/message.hpp"
#include "net/pipe.hpp"
#include "net/tls.hpp"
#include "stopbank/time.hpp"

namespace stopbank::http {

enum class Breakage : std::uint8_t {
    gone,         // the peer closed or reset
    unreachable,  // a client's connection could not be made
    stale,        // a client's reused connection closed before any byte of the response
    refused,      // the server promises a client that it did not process the request
    shortage,     // a client's connection could not be made, for want of descriptors, ports or memory
};

// What is wrong with a message. The text is fixed, and fit to show to whoever sent it.
struct Fault {
    enum class Kind : std::uint8_t { malformed, head_too_large, head_too_slow, no_memory };
    Kind kind = Kind::malformed;
    std::string_view text;
};

class Stream {
public:
    class Listener {
    public:
        // For a client: each informational head, then the final one. The listener may change it.
        virtual void on_head(Head& /*head*/) {}
        virtual void on_body(std::string_view bytes) = 0;
        // Whether it would only pass the next part of the body on, to a stream that takes a pipe. If so, that
        // part may come to `on_piped`, in place of `on_body`.
        [[nodiscard]] virtual bool passes_pipe_on() const { return false; }
        virtual void on_piped(net::Pipe& /*body*/) {}
        // Follows every whole message, with or without a body.
        virtual void on_end(const Fields& trailers) = 0;
        // Nothing more can be read. A server may still respond; for a client the stream is over.
        virtual void on_fault(const Fault& fault) = 0;
        virtual void on_broken(Breakage breakage) = 0;
        virtual void on_writable() {}
        // The memory that ending the stream would free, if the listener has awaited the peer since that time.
        // With `never`, whatever it awaits.
        [[nodiscard]] virtual std::size_t held_bytes(TimePoint /*unmoved_since*/) const { return 0; }

    protected:
        ~Listener() = default;
    };

    virtual void send_head(const Head& head) = 0;
    virtual void send_body(std::string_view bytes) = 0;
    [[nodiscard]] virtual bool takes_pipe() const { return false; }
    virtual void send_piped(net::Pipe& /*body*/) {}
    virtual void send_end(const Fields& trailers) = 0;
    // Gives up, in a way that the peer cannot take for a whole message.
    virtual void reset() = 0;

    // While true, wait for on_writable. A client's stream is congested until it is connected.
    [[nodiscard]] virtual bool congested() const = 0;
    // While paused, no more of the body arrives.
    virtual void set_paused(bool paused) = 0;

protected:
    ~Stream() = default;
};

// The other end of a server's connection.
struct Caller {
    std::string address;  // without a port
    bool secure = false;
    std::optional<std::uint16_t> redirect_port;               // as in its Entrance
    std::shared_ptr<const net::PeerCertificate> certificate;  // verified
};

class ServerStream : public Stream {
public:
    virtual void set_listener(Listener& listener) = 0;
    // It lasts as long as the stream, and until the end of that turn of the loop.
    [[nodiscard]] virtual const Caller& caller() const = 0;

    // A whole response. The length comes from `body`, which is left out where the request calls for that.
    void respond(Head& head, std::string_view body) {
        const bool bodiless = head.status == 204 || head.status == 304 || head.fields.has(Token::grpc_status);
        head.has_body = !bodiless && !body.empty();
        head.content_length = bodiless ? std::nullopt : std::optional<std::uint64_t>(body.size());
        send_head(head);
        send_body(body);
        send_end({});
    }

protected:
    ~ServerStream() = default;
};

class RequestHandler {
public:
    // The handler sets a listener, or ends the stream, before it returns.
    virtual void on_request(ServerStream& stream, const Head& head) = 0;
    // No request could be read. The handler responds before it returns.
    virtual void on_unreadable(ServerStream& stream, const Fault& fault) = 0;

protected:
    ~RequestHandler() = default;
};

}  // namespace stopbank::http
