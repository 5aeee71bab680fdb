#include "http/http1_server_connection.hpp"

#include "http/http2_server_connection.hpp"

namespace stopbank::http {
namespace {

using namespace std::chrono_literals;

// To skip more than this costs more than a new connection.
constexpr std::uint64_t max_discarded_bytes = std::uint64_t{1} << 20U;

// The kernel sends this much without waiting for the caller.
constexpr std::uint64_t first_flight_bytes = std::uint64_t{8} << 10U;

// A caller that has stopped sending and is still there shows it only when written to.
constexpr Duration silence_after_hangup = 250ms;

constexpr Fault slow_head{Fault::Kind::head_too_slow, "the request's head did not arrive in time"};

}  // namespace

Http1ServerConnection::Http1ServerConnection(Server& server, net::Descriptor socket, const net::Address& peer,
                                             const Entrance& entrance)
    : server_(server),
      written_at_(server.loop_.now()),
      socket_(std::make_unique<net::Socket>(server.loop_, static_cast<net::Socket::Listener*>(this))),
      timer_(server.loop_, [this] { on_timer(); }),
      caller_{
          .address = peer.ip(), .secure = entrance.tls != nullptr, .redirect_port = entrance.redirect_port} {
    socket_->adopt(std::move(socket),
                   entrance.tls ? std::make_unique<net::TlsSession>(entrance.tls) : nullptr);
    wait(State::idle, server.draining_ ? Server::settled_after : server.limits.head_timeout);
}

void Http1ServerConnection::wait(State state, Duration limit) {
    state_ = state;
    timer_.set(server_.loop_.now() + limit);
}

bool Http1ServerConnection::wants_input() const {
    if (state_ == State::serving) return !request_ended_ && !paused_;
    return state_ != State::flushing && state_ != State::closed;
}

// False while it is not known that the caller speaks HTTP/1.
bool Http1ServerConnection::greet(std::string_view data) {
    const bool like_http2 = http2_preface.starts_with(data.substr(0, http2_preface.size()));
    if (like_http2 && data.size() < http2_preface.size()) return false;
    if (auto certificate = socket_->tls() != nullptr ? socket_->tls()->peer_certificate() : std::nullopt) {
        caller_.certificate = std::make_shared<const net::PeerCertificate>(std::move(*certificate));
    }
    if (!like_http2) return greeted_ = true;
    timer_.cancel();
    server_.switch_to_http2(*this, std::move(socket_), std::move(caller_));
    return false;
}

std::size_t Http1ServerConnection::on_data(std::string_view data) {
    if (!greeted_ && !greet(data)) return 0;
    std::string_view rest = data;
    while (!rest.empty() && state_ != State::closing) {
        if (!wants_input()) {
            hasty_ = false;
            socket_->pause();
            break;
        }
        const std::size_t used = take_part(rest);
        if (used == 0) break;
        rest.remove_prefix(used);
    }
    if (state_ != State::closing) return data.size() - rest.size();
    if (!rest.empty() && std::exchange(hasty_, false)) begin_closing();
    return data.size();
}

std::size_t Http1ServerConnection::take_part(std::string_view data) {
    if (tunnel_) {
        listener_->on_body(data);
        return data.size();
    }
    Head& received = server_.received_;
    const auto part = parser_.parse(data, server_.limits.max_head_bytes, received);
    if (part.fault != nullptr) {
        on_fault(*part.fault);
        return data.size();
    }
    if (part.used == 0) {
        if (state_ == State::idle) wait(State::reading_head, server_.limits.head_timeout);
    } else if (part.head) {
        request_ended_ = part.end;
        begin_request(received);
        if (part.end && listener_ != nullptr) listener_->on_end({});
    } else {
        if (state_ == State::discarding && part.used > body_left_) begin_closing();
        body_left_ -= std::min<std::uint64_t>(body_left_, part.used);
        awaiting_continue_ = false;
        if (!part.body.empty() && listener_ != nullptr) listener_->on_body(part.body);
        if (part.end) end_request(received.fields);
    }
    return part.used;
}

std::size_t Http1ServerConnection::room_for_piped() const {
    return listener_ != nullptr && listener_->passes_pipe_on() ? parser_.skippable() : 0;
}

void Http1ServerConnection::on_piped(net::Pipe& body) {
    parser_.skip(body.size());
    body_left_ -= body.size();
    listener_->on_piped(body);
}

void Http1ServerConnection::begin_request(const Head& head) {
    state_ = State::serving;
    timer_.cancel();
    paused_ = responding_ = false;
    has_served_ = true;
    head_request_ = head.method == "HEAD";
    awaiting_continue_ = head.has_body && head.fields.has(Token::expect);
    last_request_ = !parser_.persistence().keep_alive;
    // Some callers send a line end after a body, and TLS has messages of its own.
    hasty_ = last_request_ && !head.has_body && !head.websocket && !caller_.secure;
    body_left_ = head.content_length.value_or(0);
    server_.handler_.on_request(*this, head);
    if (hung_up_) on_hangup(false);
}

void Http1ServerConnection::end_request(const Fields& trailers) {
    request_ended_ = true;
    // Reading goes on, to learn of a hang-up.
    if (std::exchange(paused_, false)) socket_->resume();
    if (listener_ != nullptr) {
        listener_->on_end(trailers);
    } else if (state_ == State::discarding) {
        await_request();
    }
}

void Http1ServerConnection::on_fault(const Fault& fault) {
    last_request_ = request_ended_ = true;
    if (state_ == State::discarding) return begin_closing();
    if (state_ == State::serving) return listener_->on_fault(fault);
    state_ = State::serving;
    responding_ = head_request_ = false;
    server_.handler_.on_unreadable(*this, fault);
}

void Http1ServerConnection::set_paused(bool paused) {
    if (request_ended_ || std::exchange(paused_, paused) == paused) return;
    paused ? socket_->pause() : socket_->resume();
}

// A caller that waits for "100 Continue" may or may not send the body after a final status.
bool Http1ServerConnection::worth_discarding_body() const {
    return !awaiting_continue_ && body_left_ <= max_discarded_bytes;
}

Framing Http1ServerConnection::framing_for(const Head& head) const {
    if (head_request_ || head.status == 204 || head.status == 304) return Framing::none;
    if (!head.has_body) return Framing::empty;
    if (head.content_length) return Framing::length;
    return parser_.persistence().http10 ? Framing::until_close : Framing::chunked;
}

void Http1ServerConnection::send_head(const Head& head) {
    const bool http10 = parser_.persistence().http10;
    if (head.informational()) {
        if (head.status == 100) awaiting_continue_ = false;
        if (!http10) writer_.response_head(head, Framing::none, {});
        return;
    }
    responding_ = true;
    if (head.websocket) {
        tunnel_ = last_request_ = true;
        request_ended_ = false;
        socket_->resume();
        return writer_.response_head(head, Framing::until_close, {});
    }
    const Framing framing = framing_for(head);
    // The kernel may hold a larger reply for long, and a drain must wait for that.
    hasty_ &= !head.has_body || head.content_length.value_or(UINT64_MAX) <= first_flight_bytes;
    const bool cuts_body_short = !request_ended_ && head.status >= 300 && !worth_discarding_body();
    last_request_ |= server_.draining_ || framing == Framing::until_close || cuts_body_short;
    writer_.response_head(head, framing,
                          last_request_ ? "Connection: close\r\n"
                          : http10      ? "Connection: keep-alive\r\n"
                                        : "");
}

void Http1ServerConnection::send_body(std::string_view bytes) {
    written_at_ = server_.loop_.now();
    writer_.body(bytes);
}

void Http1ServerConnection::send_piped(net::Pipe& body) {
    written_at_ = server_.loop_.now();
    writer_.body(body);
}

void Http1ServerConnection::send_end(const Fields& trailers) {
    if (writer_.owes_bytes()) return reset();
    written_at_ = server_.loop_.now();
    writer_.end(trailers);
    listener_ = nullptr;
    if (last_request_ || (!request_ended_ && !worth_discarding_body())) return begin_closing();
    if (request_ended_) return await_request();
    body_left_ = max_discarded_bytes;
    wait(State::discarding, Server::closing_time);
    socket_->resume();
}

void Http1ServerConnection::await_request() {
    if (input_ended_) return begin_closing();
    if (socket_->congested()) return wait(State::flushing, server_.limits.idle_timeout);
    wait(State::idle, server_.draining_ ? Server::settled_after : server_.limits.keep_alive);
    socket_->resume();
}

void Http1ServerConnection::begin_closing() {
    socket_->finish_writing();
    socket_->resume();
    // With no input to wait for, the timer runs once the output has been tried.
    wait(State::closing, awaits_input() ? server_.lingering_time() : Duration::zero());
}

void Http1ServerConnection::reset() {
    listener_ = nullptr;
    close();
}

void Http1ServerConnection::close() {
    const State was = std::exchange(state_, State::closed);
    if (was == State::closed) return;
    // Only a body that ends at the close needs a reset to show that it is not whole.
    const bool cut_short = (was == State::serving && responding_) || socket_->congested();
    if (cut_short && writer_.framing() == Framing::until_close) {
        socket_->abort();
    } else {
        socket_->close();
    }
    timer_.cancel();
    server_.retire(*this);
    if (listener_ != nullptr) std::exchange(listener_, nullptr)->on_broken(Breakage::gone);
}

void Http1ServerConnection::on_end_of_input(int error) {
    input_ended_ = true;
    if (error == 0 && tunnel_ && state_ == State::serving) end_request({});
    if (error != 0 || (state_ == State::serving && !request_ended_)) return close();
    if (state_ == State::serving) return on_hangup(false);
    if (state_ != State::flushing) begin_closing();
}

// A caller that has left and one that has only finished sending look alike. So the bytes that open every
// response are sent early: the first kind answers them with a reset, and the second notices nothing.
void Http1ServerConnection::on_hangup(bool reset) {
    if (reset) return close();
    hung_up_ = true;
    if (state_ != State::serving) return;
    if (!responding_) return writer_.open_response();
    // A tunnel passes the end of its input on, and the other side decides.
    if (request_ended_ && !tunnel_) wait(State::serving, silence_after_hangup);
}

void Http1ServerConnection::on_writable() {
    written_at_ = server_.loop_.now();
    if (listener_ != nullptr) return listener_->on_writable();
    if (state_ == State::flushing) return await_request();
    if (state_ == State::closing) begin_closing();
}

void Http1ServerConnection::on_timer() {
    if (state_ == State::reading_head) return on_fault(slow_head);
    const TimePoint now = server_.loop_.now();
    // While input may still come, a close would answer it with a reset, and what the kernel holds would be
    // lost.
    const bool at_risk = state_ == State::closing && awaits_input() && socket_->has_undelivered();
    const bool delivering = has_served_ && (socket_->congested() || at_risk);
    const Duration patience = delivering                 ? server_.limits.idle_timeout
                              : state_ == State::serving ? silence_after_hangup
                                                         : Duration::zero();
    now < written_at_ + patience ? timer_.set(std::min(written_at_ + patience, now + Server::settled_after))
                                 : close();
}

void Http1ServerConnection::drain() {
    if (state_ == State::idle) timer_.set(written_at_ + Server::settled_after);
}

bool Http1ServerConnection::close_if_idle() {
    const bool between_requests = !has_served_ || (state_ == State::idle && !socket_->congested());
    const bool dispensable = between_requests && server_.loop_.now() - written_at_ >= Server::settled_after;
    if (!dispensable || socket_->has_news()) return false;
    close();
    return true;
}

}  // namespace stopbank::http
