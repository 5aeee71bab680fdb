#include "gateway/errand.hpp"

#include "gateway/exchange.hpp"

namespace stopbank::gateway {

void Errand::start(Workshop& shop, const PinnedGeneration& generation, Order order, Done done) {
    order_ = std::move(order);
    done_ = std::move(done);
    exchange_ = &shop.exchanges.take();
    exchange_->run(*this, generation);
}

void Errand::take_over(Exchange& exchange, const Leg& leg) {
    if (const auto barred = exchange.begin_call(leg, order_.background)) return exchange.refuse(*barred);
    static const http::Fields none;
    exchange.forward(order_.body, order_.trailers != nullptr ? *order_.trailers : none, Duration::zero());
}

void Errand::send_now(Duration waited) {
    if (exchange_ != nullptr) exchange_->send_now(waited);
}

void Errand::cancel() {
    if (exchange_ != nullptr) listener_->on_broken(http::Breakage::gone);
}

// The rest of a reply that is too large is still read, since hanging up might stop the upstream's work.
void Errand::send_body(std::string_view bytes) {
    if (!reply_ || too_large_) return;
    too_large_ = reply_->body.size() + bytes.size() > order_.max_reply_bytes;
    too_large_ ? std::string().swap(reply_->body) : void(reply_->body += bytes);
}

void Errand::send_end(const http::Fields& trailers) {
    if (reply_ && !too_large_) reply_->complete(trailers);
}

void Errand::on_finish(const Record& record) {
    exchange_ = nullptr;
    std::exchange(done_,
                  nullptr)({record, relayed(record) ? reply_ : nullptr, refused, unanswered(record) > 0});
}

}  // namespace stopbank::gateway
