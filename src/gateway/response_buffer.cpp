#include "gateway/response_buffer.hpp"

namespace stopbank::gateway {

ResponseBuffer::ResponseBuffer(Workshop& shop, PinnedGeneration generation, const ServedRoute& route,
                               http::ServerStream& inner, Listener& listener)
    : StreamFilter(shop.loop, inner, listener),
      generation_(std::move(generation)),
      idle_timeout_(route.idle_timeout),
      spool_(std::in_place, shop, *generation_, route.config->buffer.response,
             static_cast<net::Watcher&>(*this)),
      idle_timer_(shop.loop, [this] { break_off(); }) {}

void ResponseBuffer::send_body(std::string_view bytes) {
    if (spool_->empty()) {
        if (!inner_.congested()) return inner_.send_body(bytes);
        idle_timer_.set(loop_.now() + idle_timeout_);
    }
    spool_->append(bytes);
}

void ResponseBuffer::send_end(const http::Fields& trailers) {
    if (spool_->empty()) return StreamFilter::send_end(trailers);
    listener_ = nullptr;
    trailers_.assign({.fields = trailers});
    inner_.set_paused(false);
}

void ResponseBuffer::on_events(std::uint32_t /*events*/) {
    if (spool_) pump();
}

void ResponseBuffer::pump() {
    for (std::string_view piece; !inner_.congested() && !(piece = spool_->peek()).empty();) {
        inner_.send_body(piece);
        spool_->consume(piece.size());
        idle_timer_.set(loop_.now() + idle_timeout_);
    }
    if (spool_->damaged()) return break_off();
    if (spool_->empty()) idle_timer_.cancel();
    // It hears of progress even while there is no room, or it would take the wait for a stall.
    if (listener_ != nullptr) return listener_->on_writable();
    if (spool_->empty()) StreamFilter::send_end(trailers_->fields);
}

void ResponseBuffer::on_over() {
    spool_.reset();
    idle_timer_.cancel();
    generation_.reset();
}

}  // namespace stopbank::gateway
