#include "http/http1_client_connection.hpp"

namespace stopbank::http {
namespace {

// Leaves a margin, so that a request never meets the server's close on the way.
Duration safely_within(Duration server_limit) {
    return server_limit - std::min<Duration>(server_limit / 2, std::chrono::seconds(1));
}

}  // namespace

Http1ClientConnection::Http1ClientConnection(std::shared_ptr<Origin> origin)
    : client_(origin->client_),
      origin_(std::move(origin)),
      socket_(client_.loop_, this),
      timer_(client_.loop_, [this] { close_if_idle(); }) {
    client_.connections_.push_back(*this);
    origin_->connect(socket_, false);
}

bool Http1ClientConnection::usable(Reuse reuse) const {
    return client_.loop_.now() < expires_at_ && !(reuse == Reuse::checked && socket_.has_news());
}

Stream& Http1ClientConnection::begin(Stream::Listener& listener, Duration keep_alive) {
    reused_ = connected_;
    if (reused_) leave_idle_list();
    listener_ = &listener;
    keep_alive_ = keep_alive;
    request_ended_ = heard_ = false;
    return *this;
}

void Http1ClientConnection::send_head(const Head& head) {
    parser_.expect_no_body(head.method == "HEAD");
    asked_for_tunnel_ = head.websocket;
    writer_.request_head(head);
}

void Http1ClientConnection::send_end(const Fields& trailers) {
    writer_.end(trailers);
    request_ended_ = !writer_.owes_bytes();
    if (tunnel_) socket_.finish_writing();
}

void Http1ClientConnection::set_paused(bool paused) {
    paused_ = paused;
    paused ? socket_.pause() : socket_.resume();
}

std::size_t Http1ClientConnection::on_data(std::string_view data) {
    if (data.empty()) return 0;
    if (listener_ == nullptr) close_if_idle();
    heard_ = true;
    std::string_view rest = data;
    while (!rest.empty() && listener_ != nullptr && !paused_) {
        const std::size_t used = take_part(rest);
        if (used == 0) break;
        rest.remove_prefix(used);
    }
    return data.size() - rest.size();
}

std::size_t Http1ClientConnection::take_part(std::string_view data) {
    if (tunnel_) {
        listener_->on_body(data);
        return data.size();
    }
    Head& received = client_.received_;
    const auto part = parser_.parse(data, client_.max_head_bytes, received);
    if (part.fault != nullptr) {
        close()->on_fault(*part.fault);
        return data.size();
    }
    if (part.head && received.websocket) {
        open_tunnel(received);
        return part.used;
    }
    const bool informational = part.head && received.informational();
    if (part.head) listener_->on_head(received);
    if (!part.body.empty()) listener_->on_body(part.body);
    if (!part.end || informational || listener_ == nullptr) return part.used;
    if (part.head) received.fields.clear();
    end_response(received.fields, part.used == data.size());
    return data.size();
}

std::size_t Http1ClientConnection::room_for_piped() const {
    return listener_ != nullptr && listener_->passes_pipe_on() ? parser_.skippable() : 0;
}

void Http1ClientConnection::on_piped(net::Pipe& body) {
    parser_.skip(body.size());
    listener_->on_piped(body);
}

void Http1ClientConnection::open_tunnel(Head& head) {
    if (!asked_for_tunnel_) return close()->on_fault({.text = "the server switched protocols unasked"});
    tunnel_ = head.has_body = true;
    writer_.open_tunnel();
    listener_->on_head(head);
}

void Http1ClientConnection::end_response(const Fields& trailers, bool reusable) {
    const Persistence& persistence = parser_.persistence();
    if (persistence.idle_limit) keep_alive_ = std::min(keep_alive_, safely_within(*persistence.idle_limit));
    const bool wanted =
        !origin_->retired_ && client_.idle_ < client_.max_idle && keep_alive_ > Duration::zero();
    if (!(wanted && reusable && request_ended_ && persistence.keep_alive && !socket_.congested())) {
        return close()->on_end(trailers);
    }
    if (paused_) set_paused(false);
    expires_at_ = client_.loop_.now() + keep_alive_;
    timer_.set(expires_at_);
    origin_->idle_.push_back(*this);
    ++client_.idle_;
    std::exchange(listener_, nullptr)->on_end(trailers);
}

void Http1ClientConnection::on_end_of_input(int error) {
    if (close_if_idle()) return;
    if (error == 0 && (tunnel_ || parser_.ends_at_close())) return close()->on_end({});
    const Breakage loss = reused_ && !heard_ ? Breakage::stale : Breakage::gone;
    const Breakage breakage = connected_ ? loss : origin_->note_failure(socket_, error, false);
    close()->on_broken(breakage);
}

void Http1ClientConnection::on_writable() {
    connected_ = true;
    if (listener_ != nullptr) listener_->on_writable();
}

bool Http1ClientConnection::close_if_idle() {
    if (!Origin::Pooled::is_linked()) return false;
    leave_idle_list();
    close();
    return true;
}

void Http1ClientConnection::leave_idle_list() {
    Origin::Pooled::unlink();
    --client_.idle_;
    timer_.cancel();
}

Stream::Listener* Http1ClientConnection::close() {
    socket_.close();
    Client::Connection::unlink();
    client_.loop_.retire(std::unique_ptr<Connection>(this));
    return std::exchange(listener_, nullptr);
}

}  // namespace stopbank::http
