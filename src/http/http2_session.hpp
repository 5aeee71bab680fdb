#pragma once

// What both ends of an HTTP/2 connection have in common, over nghttp2. Frames are gathered until the end of
// the loop's turn, so that many streams share one write.
//
// Flow control is the backpressure: a stream's window reopens only as its listener takes the bytes. The
// connection's window reopens at once, so that a paused stream never holds up the others.

#include <cstdint>
#include <memory>
#include <vector>

#include "http/http2_channel.hpp"
#include "net/socket.hpp"

struct nghttp2_session;
struct nghttp2_rcbuf;

namespace stopbank::http {

class Http2Session : private net::Socket::Listener, private net::Watcher {
public:
    Http2Session(const Http2Session&) = delete;
    Http2Session& operator=(const Http2Session&) = delete;

protected:
    struct Settings {
        bool server = false;
        std::size_t max_head_bytes = 0;
        std::uint32_t max_streams = 0;
    };

    // A complete block of fields. The pseudo-fields are in their members of the head.
    struct Block {
        std::int32_t stream = 0;
        Http2Channel* channel = nullptr;  // null for a stream that is new, or no longer ours
        Head& head;
        bool opens_request = false;
        bool ends_stream = false;
        const Fault* fault = nullptr;
    };

    Http2Session(net::Loop& loop, std::unique_ptr<net::Socket> socket, const Settings& settings);
    ~Http2Session();

    // If not, it must pause the socket, and resume it later.
    virtual bool takes_input() { return true; }
    virtual void on_block(const Block& block) = 0;
    // The stream has closed, by reset if `error` is not zero. The channel is about to be let go.
    virtual void on_channel_closed(Http2Channel& channel, std::uint32_t error) = 0;
    // A channel's listener has heard the last of it.
    virtual void on_channel_released() = 0;
    // The input has ended partway through a block, which holds up the whole connection.
    virtual void on_partial_block() {}
    virtual void on_settings() {}
    virtual void on_goaway() {}
    // Neither side has more to say.
    virtual void on_finished() { shut(0); }
    // The socket is closed. The channels that still have a listener are in `channels_`.
    virtual void on_closed(int error) = 0;

    // Takes ownership.
    void add(Http2Channel& channel, std::int32_t stream);
    void send_soon() { loop_.at_end_of_turn(*this); }
    void shut(int error);
    [[nodiscard]] std::size_t block_bytes() const { return block_bytes_; }
    [[nodiscard]] nghttp2_session* library() const { return library_.get(); }

    net::Loop& loop_;
    std::unique_ptr<net::Socket> socket_;
    net::List<Http2Channel> channels_;
    std::uint32_t channel_count_ = 0;
    TimePoint heard_at_;                // the last input
    TimePoint moved_at_;                // the last progress of any stream
    TimePoint block_begun_at_ = never;  // while a block of fields is incomplete
    bool closed_ = false;

private:
    friend class Http2Channel;
    struct Callbacks;

    std::size_t on_data(std::string_view data) override;
    void on_end_of_input(int error) override { shut(error); }

    void on_writable() override { send_soon(); }
    void on_events(std::uint32_t events) override;

    void begin_block();
    void add_field(nghttp2_rcbuf* name, nghttp2_rcbuf* value);
    void end_block(std::int32_t stream, bool opens_request, bool ends_stream);
    void send_frames();
    void remove(Http2Channel& channel);
    [[nodiscard]] Http2Channel* channel(std::int32_t stream) const;

    Settings settings_;
    std::uint32_t wide_windows_ = 0;
    std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> library_;
    std::vector<std::int32_t> resumed_;  // streams with input to deliver

    // The block of fields that is arriving. Its bytes stay in nghttp2's buffers, which are held until the
    // next.
    Head block_;
    std::vector<nghttp2_rcbuf*> held_;
    std::size_t block_bytes_ = 0;
    std::string cookies_;
    const Fault* block_fault_ = nullptr;
};

}  // namespace stopbank::http
