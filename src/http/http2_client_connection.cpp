#include "http/http2_client_connection.hpp"

#include <nghttp2/nghttp2.h>

#include "http/head_rules.hpp"
#include "http/values.hpp"

namespace stopbank::http {
namespace {

// However many the server allows, so that one broken connection takes only so much with it.
constexpr std::uint32_t most_streams = 1000;
constexpr Duration ping_time = std::chrono::seconds(5);
// Half the identifiers that a client has.
constexpr std::uint32_t last_stream = 1U << 30U;

constexpr Fault bad_response{.text = "the response breaks the rules of HTTP/2"};

}  // namespace

class Http2ClientConnection::Call final : public Http2Stream<Stream> {
public:
    explicit Call(Http2ClientConnection& connection)
        : Http2Stream(connection), connection_(connection), reused_(connection.has_served_) {
        stream_closed_ = true;
    }

    void send_head(const Head& head) override {
        sent_at_ = connection_.loop_.now();
        head_request_ = head.method == "HEAD";
        stream_closed_ = false;
        if (submit_request(head, connection_.origin_->secure()) < 0) throw std::bad_alloc();
    }
    void send_end(const Fields& trailers) override { submit_end(trailers); }
    void reset() override {
        // A connection that is slow to be made may never be, so no more calls wait for it.
        if (!connection_.ready_) connection_.retire();
        if (sent_at_ != never && connection_.heard_at_ <= sent_at_) connection_.doubt();
        submit_reset(NGHTTP2_CANCEL);
        release();
    }
    [[nodiscard]] bool congested() const override { return !connection_.ready_ || output_backed_up(); }

    void receive_head(Head& head, bool ends_stream) {
        head.reason = reason_phrase(head.status);
        head.has_body = head.has_body && !head_request_ && head.status != 204 && head.status != 304;
        answered_ = !head.informational();
        // A reply that can have no body is whole now. Its caller would otherwise finish first, and seem to
        // have left.
        const bool whole_now = ends_stream || (answered_ && !head.has_body);
        if (listener != nullptr) listener->on_head(head);
        if (whole_now) receive_end({});
    }

    [[nodiscard]] bool answered() const { return answered_; }
    [[nodiscard]] bool whole() const { return input_ended_; }

    // What the loss of the connection means to this call.
    [[nodiscard]] Breakage loss() const {
        const bool unheard = connection_.heard_at_ <= sent_at_ && !answered_;
        return reused_ && unheard ? Breakage::stale : Breakage::gone;
    }

private:
    void end_input(const Fields& trailers) override {
        connection_.has_served_ = true;
        if (!output_ended_) submit_reset(NGHTTP2_CANCEL);
        release()->on_end(trailers);
    }

    Http2ClientConnection& connection_;
    TimePoint sent_at_ = never;
    bool reused_;
    bool head_request_ = false;
    bool answered_ = false;
};

Http2ClientConnection::Http2ClientConnection(std::shared_ptr<Origin> origin)
    : Http2Session(origin->client_.loop_, std::make_unique<net::Socket>(origin->client_.loop_),
                   {false, origin->client_.max_head_bytes, most_streams}),
      origin_(std::move(origin)),
      timer_(loop_, [this] { on_timer(); }),
      doubt_timer_(loop_, [this] { heard_at_ < doubted_at_ ? shut(ETIMEDOUT) : void(doubted_at_ = never); }) {
    origin_->client_.connections_.push_back(*this);
    origin_->connect(*socket_, true);
}

bool Http2ClientConnection::has_room(Reuse reuse) const {
    if (reuse == Reuse::none && has_served_) return false;
    return channel_count_ < (ready_ ? stream_limit() : origin_->stream_limit_);
}

std::uint32_t Http2ClientConnection::stream_limit() const {
    return std::clamp(nghttp2_session_get_remote_settings(library(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS),
                      1U, most_streams);
}

Stream& Http2ClientConnection::begin(Stream::Listener& listener, Duration keep_alive) {
    keep_alive_ = keep_alive;
    auto& call = *new Call(*this);
    call.listener = &listener;
    ++listened_;
    add(call, 0);
    if (nghttp2_session_get_next_stream_id(library()) > last_stream) retire();
    return call;
}

void Http2ClientConnection::on_settings() {
    origin_->stream_limit_ = stream_limit();
    if (std::exchange(ready_, true)) return;
    // A listener may end its own call or start others. Those that end stay in memory until the turn is over.
    std::vector<Http2Channel*> waiting;
    for (Http2Channel& channel : channels_) waiting.push_back(&channel);
    for (std::uint32_t started = 0; Http2Channel* channel : waiting) {
        if (channel->listener == nullptr) continue;
        // Those beyond the limit would wait unseen, and yet count as sent.
        started++ < stream_limit() ? channel->listener->on_writable()
                                   : channel->release()->on_broken(Breakage::refused);
    }
}

void Http2ClientConnection::on_block(const Block& block) {
    auto* call = static_cast<Call*>(block.channel);
    if (call == nullptr || call->listener == nullptr) return;
    if (block.fault != nullptr || block.head.status == 101) {
        Stream::Listener& listener = *call->listener;
        call->reset();
        return listener.on_fault(block.fault != nullptr ? *block.fault : bad_response);
    }
    if (!call->answered()) return call->receive_head(block.head, block.ends_stream);
    settle_trailers(block.head.fields);
    call->receive_end(block.head.fields);
}

void Http2ClientConnection::on_channel_closed(Http2Channel& channel, std::uint32_t error) {
    const auto& call = static_cast<Call&>(channel);
    if (call.whole()) return;
    // nghttp2 gives this code to the streams above a GOAWAY too, and to those that it could not send.
    const bool unseen = error == NGHTTP2_REFUSED_STREAM && !call.answered();
    if (Stream::Listener* listener = channel.release())
        listener->on_broken(unseen ? Breakage::refused : Breakage::gone);
}

void Http2ClientConnection::on_channel_released() {
    if (--listened_ > 0) return;
    if (closed_) return leave_if_unheeded();
    const bool worth_keeping = ready_ && Origin::Pooled::is_linked();
    if (!worth_keeping) retire();
    timer_.set(loop_.now() + (worth_keeping ? keep_alive_ : Duration::zero()));
}

void Http2ClientConnection::retire() {
    if (Origin::Pooled::is_linked()) Origin::Pooled::unlink();
    if (listened_ == 0) timer_.set(loop_.now());
}

// A call was given up on a connection that has said nothing since it began, and may be dead.
void Http2ClientConnection::doubt() {
    if (doubted_at_ != never || closed_) return;
    doubted_at_ = loop_.now();
    nghttp2_submit_ping(library(), NGHTTP2_FLAG_NONE, nullptr);
    doubt_timer_.set(doubted_at_ + ping_time);
}

void Http2ClientConnection::on_timer() {
    close_if_idle();
}

bool Http2ClientConnection::close_if_idle() {
    if (listened_ > 0) return false;
    shut(0);
    return true;
}

void Http2ClientConnection::break_off() {
    shut(ECONNABORTED);
    while (listened_ > 0) channels_.front().release()->on_broken(Breakage::gone);
}

// A response that arrived whole stays for its listener to take, however slowly.
void Http2ClientConnection::on_closed(int error) {
    retire();
    const Breakage failure = ready_ ? Breakage::gone : origin_->note_failure(*socket_, error, true);
    std::vector<Call*> calls;
    for (Http2Channel& channel : channels_) calls.push_back(&static_cast<Call&>(channel));
    for (Call* call : calls) {
        if (call->whole() && call->listener != nullptr) continue;
        if (Stream::Listener* listener = call->release())
            listener->on_broken(ready_ ? call->loss() : failure);
    }
    leave_if_unheeded();
}

void Http2ClientConnection::leave_if_unheeded() {
    if (listened_ > 0 || !Client::Connection::is_linked()) return;
    timer_.cancel();
    doubt_timer_.cancel();
    Client::Connection::unlink();
    loop_.retire(std::unique_ptr<Connection>(this));
}

}  // namespace stopbank::http
