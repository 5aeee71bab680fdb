#include "http/http2_server_connection.hpp"

#include <nghttp2/nghttp2.h>

#include "http/head_rules.hpp"

namespace stopbank::http {
namespace {

// Cancelling is normal, but a caller that cancels most of what it starts costs far more than it pays.
constexpr std::uint64_t free_resets = 1000;
// Between the warning that the connection will close and the word on which streams count: a generous round
// trip.
constexpr Duration goodbye_notice = std::chrono::milliseconds(500);

}  // namespace

class Http2ServerConnection::Request final : public Http2Stream<ServerStream> {
public:
    Request(Http2ServerConnection& connection, bool head_request)
        : Http2Stream(connection), connection_(connection), head_request_(head_request) {}

    void set_listener(Listener& new_listener) override {
        if (std::exchange(listener, &new_listener) == nullptr) ++connection_.listened_;
    }
    [[nodiscard]] const Caller& caller() const override { return connection_.caller_; }

    void send_head(const Head& head) override {
        if (!stream_closed_) submit_response(head, head.has_body && !head_request_);
    }
    void send_end(const Fields& trailers) override {
        submit_end(trailers);
        release();
    }
    void reset() override {
        submit_reset(NGHTTP2_INTERNAL_ERROR);
        release();
    }
    [[nodiscard]] bool congested() const override { return output_backed_up(); }

private:
    void end_input(const Fields& trailers) override { listener->on_end(trailers); }

    Http2ServerConnection& connection_;
    bool head_request_;
};

Http2ServerConnection::Http2ServerConnection(Server& server, std::unique_ptr<net::Socket> socket,
                                             Caller caller)
    : Http2Session(server.loop_, std::move(socket),
                   {true, server.limits.max_head_bytes, server.limits.max_streams}),
      server_(server),
      caller_(std::move(caller)),
      timer_(loop_, [this] { on_timer(); }),
      head_timer_(loop_,
                  [this] {
                      if (block_begun_at_ != never) shut(ETIMEDOUT);
                  }),
      goodbye_timer_(loop_, [this] { finished_ ? close_when_delivered() : say_goodbye(); }) {
    timer_.set(loop_.now() + server.limits.keep_alive);
    if (server.draining_) drain();
}

void Http2ServerConnection::on_block(const Block& block) {
    if (!block.opens_request) {
        if (block.channel == nullptr) return;
        settle_trailers(block.head.fields);
        if (block.fault == nullptr) return block.channel->receive_end(block.head.fields);
        if (block.channel->listener != nullptr) block.channel->listener->on_fault(*block.fault);
        return;
    }
    ++requests_;
    server_.turnstile_.count_request();
    auto& request = *new Request(*this, block.head.method == "HEAD");
    add(request, block.stream);
    const Fault* fault = block.fault != nullptr ? block.fault : check_request_target(block.head);
    fault != nullptr ? server_.handler_.on_unreadable(request, *fault)
                     : server_.handler_.on_request(request, block.head);
    if (block.ends_stream) request.receive_end({});
}

void Http2ServerConnection::on_channel_closed(Http2Channel& channel, std::uint32_t /*error*/) {
    Stream::Listener* listener = channel.release();
    if (listener == nullptr) return;
    listener->on_broken(Breakage::gone);
    if (++resets_ > free_resets + requests_ / 2)
        nghttp2_session_terminate_session(library(), NGHTTP2_ENHANCE_YOUR_CALM);
}

void Http2ServerConnection::on_channel_released() {
    moved_at_ = loop_.now();
    if (--listened_ == 0)
        timer_.set(moved_at_ + std::min(server_.limits.keep_alive, server_.limits.idle_timeout));
}

void Http2ServerConnection::on_timer() {
    if (listened_ > 0) return;
    const bool unsent = channel_count_ > 0 || socket_->congested();
    const TimePoint patience_ends =
        moved_at_ + (unsent ? server_.limits.idle_timeout : server_.limits.keep_alive);
    if (loop_.now() < patience_ends) return timer_.set(patience_ends);
    if (unsent || said_goodbye_) return shut(0);
    say_goodbye();
    timer_.set(loop_.now() + goodbye_notice);
}

void Http2ServerConnection::drain() {
    if (finished_) return;
    nghttp2_submit_shutdown_notice(library());
    send_soon();
    goodbye_timer_.set(loop_.now() + goodbye_notice);
}

// The session finishes by itself once the streams that it has taken are over.
void Http2ServerConnection::say_goodbye() {
    if (std::exchange(said_goodbye_, true)) return;
    nghttp2_submit_goaway(library(), NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(library()),
                          NGHTTP2_NO_ERROR, nullptr, 0);
    send_soon();
}

// Closing with the caller's frames still on their way would reset the connection, and the last response with
// it.
void Http2ServerConnection::on_finished() {
    if (std::exchange(finished_, true)) return;
    socket_->finish_writing();
    goodbye_timer_.set(loop_.now() + server_.lingering_time());
}

void Http2ServerConnection::close_when_delivered() {
    const bool patient = loop_.now() < moved_at_ + server_.limits.idle_timeout;
    patient && socket_->has_undelivered() ? goodbye_timer_.set(loop_.now() + Server::settled_after) : shut(0);
}

bool Http2ServerConnection::close_if_idle() {
    if (channel_count_ > 0 || said_goodbye_ || loop_.now() - moved_at_ < Server::settled_after) return false;
    say_goodbye();
    return true;
}

void Http2ServerConnection::on_closed(int /*error*/) {
    while (!channels_.empty()) {
        if (Stream::Listener* listener = channels_.front().release()) listener->on_broken(Breakage::gone);
    }
    timer_.cancel();
    head_timer_.cancel();
    goodbye_timer_.cancel();
    server_.retire(*this);
}

}  // namespace stopbank::http
