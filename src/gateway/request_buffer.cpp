#include "gateway/request_buffer.hpp"

#include <system_error>

#include "gateway/exchange.hpp"

namespace stopbank::gateway {

RequestBuffer::RequestBuffer(Workshop& shop, const Generation& generation, const ServedRoute& route,
                             http::ServerStream& inner, Listener& listener, Exchange& exchange)
    : StreamFilter(shop.loop, inner, listener),
      route_(route),
      exchange_(exchange),
      spool_(std::in_place, shop, generation, route.config->buffer.request,
             static_cast<net::Watcher&>(*this)),
      disk_timer_(shop.loop, [this] { give_up(ETIMEDOUT); }) {}

void RequestBuffer::on_body(std::string_view bytes) {
    received_bytes_ += bytes.size();
    if (received_bytes_ > std::min(route_.max_body_bytes, route_.config->buffer.request))
        return exchange_.refuse({Refusal::body_too_large});
    spool_->append(bytes);
    pace_caller();
}

void RequestBuffer::pace_caller() {
    const bool crowded = spool_->crowded();
    if (crowded && spool_->shortage() != 0) return give_up(spool_->shortage());
    inner_.set_paused(crowded);
    // Sooner than the idle timeout, which would blame the caller for the disk.
    disk_timer_.set(crowded ? loop_.now() + route_.idle_timeout / 2 : never);
    listener_->on_body({});
}

void RequestBuffer::on_end(const http::Fields& trailers) {
    whole_ = true;
    trailers_.assign({.fields = trailers});
    disk_timer_.cancel();
    exchange_.on_buffered(trailers.empty() ? std::optional(received_bytes_) : std::nullopt);
    replay();
}

void RequestBuffer::set_paused(bool paused) {
    if (std::exchange(paused_, paused) && !paused && spool_) loop_.soon(*this);
}

void RequestBuffer::on_events(std::uint32_t /*events*/) {
    if (spool_) whole_ ? replay() : pace_caller();
}

// Any call to the listener may end the stream, and the spool with it.
void RequestBuffer::replay() {
    std::string piece;
    while (spool_ && !paused_ && !(piece = spool_->peek()).empty()) {
        spool_->consume(piece.size());
        listener_->on_body(piece);
    }
    if (!spool_) return;
    if (spool_->damaged()) return give_up(EIO);
    if (!spool_->empty()) return;
    spool_.reset();
    listener_->on_end(trailers_->fields);
}

void RequestBuffer::give_up(int error) {
    // Part of the body may have gone upstream, so no refusal could promise that nothing was done.
    if (whole_) return break_off();
    const std::string cause = error == EDQUOT ? "there is no room" : std::generic_category().message(error);
    exchange_.on_unbufferable("the body cannot be buffered now: " + cause);
}

void RequestBuffer::on_over() {
    spool_.reset();
    disk_timer_.cancel();
}

}  // namespace stopbank::gateway
