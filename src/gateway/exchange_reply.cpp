// The end of an exchange: the upstream's reply, else a fallback, else an honest refusal.

#include "gateway/exchange.hpp"
#include "gateway/grpc.hpp"

namespace stopbank::gateway {
namespace {

// The refusals that are about the service, not about the request or its caller.
bool may_soften(Refusal reason) {
    switch (reason) {
        case Refusal::overloaded:
        case Refusal::queue_full:
        case Refusal::breaker_open:
        case Refusal::no_endpoints:
        case Refusal::deadline_exceeded:
        case Refusal::upstream_failed: return true;
        default: return false;
    }
}

}  // namespace

void Exchange::relay(Attempt& attempt) {
    phase_ = Phase::relaying;
    http::Head& head = *reply_;
    if (is_failure(verdict_) && fall_back()) return attempt.drain(nullptr);
    attempts_[attempt.track()] = &attempt;
    record_.endpoint = attempt.endpoint().spec().address;
    record_.status = head.status;
    record_.answered_at = now();
    if (cache_) cache_->on_head(head, now());
    mark_retried(head);
    shop_.composer.dress(head, *record_.route, call_.quota());
    caller_->send_head(head);
    if (head.websocket) request_ended_ = false;
    wait();
}

// So that a gateway further out does not multiply the attempts made here.
void Exchange::mark_retried(http::Head& head) const {
    if (verdict_ >= 400 && call_.attempts() > 1 && !head.fields.has(http::Token::stopbank_retry)) {
        head.fields.add(http::Token::stopbank_retry, "no");
    }
}

void Exchange::on_interim(const http::Head& head) {
    if (head.status != 100 && phase_ == Phase::calling && !caller_->congested()) caller_->send_head(head);
}

void Exchange::on_reply_body(Attempt& attempt, std::string_view bytes) {
    record_.body_bytes += bytes.size();
    if (cache_) cache_->on_body(bytes);
    caller_->send_body(bytes);
    pace_reply(attempt);
}

bool Exchange::passes_reply_pipe_on() const {
    return !(cache_ && cache_->recording()) && caller_->takes_pipe();
}

void Exchange::on_reply_piped(Attempt& attempt, net::Pipe& body) {
    record_.body_bytes += body.size();
    caller_->send_piped(body);
    pace_reply(attempt);
}

void Exchange::pace_reply(Attempt& attempt) {
    if (caller_->congested()) attempt.set_paused(true);
    wait();
}

void Exchange::on_writable() {
    if (phase_ != Phase::relaying) return;
    for (Attempt* attempt : attempts_) {
        if (attempt != nullptr) attempt->set_paused(caller_->congested());
    }
    wait();
}

void Exchange::on_reply_end(Attempt& attempt, const http::Fields& trailers) {
    attempts_[attempt.track()] = nullptr;
    if (cache_) cache_->on_end();
    caller_->send_end(trailers);
    finish(outcome_of(verdict_));
}

void Exchange::refuse(const Refused& refused, std::string_view detail) {
    if (phase_ == Phase::relaying) return break_off();
    stop_call();
    record_.note(refused);
    if (escort_ != nullptr) escort_->refused = refused;
    if (record_.route != nullptr && may_soften(refused.reason) && fall_back()) return;
    answer(shop_.composer.refusal(refused, detail, grpc_), Outcome::refused);
}

// Answers and finishes, if the route has a fallback for this request.
bool Exchange::fall_back() {
    const auto& fixed = record_.route->config->static_fallback;
    if (const auto copy = cache_ ? cache_->last_good(now()) : std::nullopt) {
        record_.fallback = Fallback::cache;
        answer(shop_.composer.cached_fallback(*copy->reply, now() - copy->made_at), Outcome::fallback);
        return true;
    }
    if (!fixed || is_errand_ || !request_->is_read() || request_->websocket) return false;
    record_.fallback = Fallback::fixed;
    answer(shop_.composer.static_fallback(*fixed), Outcome::fallback);
    return true;
}

void Exchange::answer(const Composer::Answer& answer, Outcome outcome) {
    if (record_.route != nullptr) {
        shop_.composer.dress(answer.head, *record_.route, began_call_ ? call_.quota() : std::nullopt);
    }
    record_.status = answer.head.status;
    record_.body_bytes = answer.body.size();
    caller_->respond(answer.head, answer.body);
    finish(outcome);
}

void Exchange::end_overdue_call() {
    http::Fields trailers;
    trailers.add(http::Token::grpc_status, grpc::deadline_exceeded);
    caller_->send_end(trailers);
    record_.missed_deadline = true;
    finish(Outcome::broken);
}

// The reply has begun and cannot be finished, which the caller must be able to see.
void Exchange::break_off() {
    caller_->reset();
    finish(Outcome::broken);
}

void Exchange::finish(Outcome outcome) {
    record_.outcome = outcome;
    if (began_call_) {
        record_.attempts = call_.attempts();
        record_.queued = call_.time_queued();
    }
    if (!is_errand_) shop_.report(record_, *generation_);
    stop_call();
    if (set_aside_ != nullptr) std::exchange(set_aside_, nullptr)->drain(nullptr);
    timer_.cancel();
    if (escort_ != nullptr) escort_->finish(record_);
    body_.clear();
    seat_.reset();
    request_.trim();
    trailers_.reset();
    cache_.reset();
    last_reply_.reset();
    generation_.reset();
    shop_.exchanges.give_back(*this);
}

}  // namespace stopbank::gateway
