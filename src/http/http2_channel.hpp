#pragma once

// One stream of an HTTP/2 connection, in either role. Its session owns it until the stream has closed and
// the listener has heard the end, whichever comes last.

#include <cstdint>
#include <memory>
#include <optional>

#include "http/stream.hpp"
#include "net/buffer.hpp"
#include "net/loop.hpp"

namespace stopbank::http {

class Http2Session;

class Http2Channel : public net::Retirable, public net::Listed {
public:
    explicit Http2Channel(Http2Session& session) : session_(session) {}

    // From the session.
    void receive(std::string_view bytes);
    void receive_end(const Fields& trailers);
    void deliver_held();

    // Ends the listener's part, and returns it if it had not yet ended.
    Stream::Listener* release();
    // As for a stream's listener, and with the listener's.
    [[nodiscard]] std::size_t held_bytes(TimePoint unmoved_since) const;

    Stream::Listener* listener = nullptr;

protected:
    // A response, or an informational one, on a server; on a client, the request that opens the stream.
    void submit_response(const Head& head, bool with_body);
    [[nodiscard]] std::int32_t submit_request(const Head& head, bool secure);
    void submit_body(std::string_view bytes);
    void submit_end(const Fields& trailers);
    void submit_reset(std::uint32_t error);
    [[nodiscard]] bool output_backed_up() const;
    void pause_input(bool paused);

    // The whole incoming message has been given to the listener but for its end.
    virtual void end_input(const Fields& trailers) = 0;

    Http2Session& session_;
    std::int32_t stream_ = 0;
    bool input_ended_ = false;
    bool output_ended_ = false;
    bool stream_closed_ = false;

private:
    friend class Http2Session;
    struct Source;

    void acknowledge(std::size_t count);
    void wake_output();

    bool paused_ = false;
    bool wide_ = false;  // its window has been widened
    bool has_output_ = false;
    bool output_deferred_ = false;
    bool awaited_ = false;  // the listener may have seen it congested
    std::uint64_t delivered_bytes_ = 0;
    net::Buffer output_;
    net::Buffer held_input_;
    std::unique_ptr<OwnedHead> output_trailers_;
    std::unique_ptr<OwnedHead> held_trailers_;
};

// A channel with the members of Stream that are alike in both roles.
template <class Interface>
class Http2Stream : public Http2Channel, public Interface {
public:
    using Http2Channel::Http2Channel;

    void send_body(std::string_view bytes) override { submit_body(bytes); }
    void set_paused(bool paused) override { pause_input(paused); }
};

}  // namespace stopbank::http
