// The middle of an exchange: carrying out the steps of its Call, and telling the Call what came of them.

#include "gateway/cache_rules.hpp"
#include "gateway/exchange.hpp"

namespace stopbank::gateway {

void Exchange::drive() {
    excuse_wait();
    phase_ = Phase::calling;
    while (true) {
        const Step step = call_.next(now());
        switch (step.kind) {
            case Step::Kind::wait: return wait();
            case Step::Kind::send: dispatch(step.track); break;
            case Step::Kind::abandon: abandon(step.track); break;
            case Step::Kind::set_aside: set_aside_ = &take_attempt(step.track); break;
            case Step::Kind::relay: return relay(take_attempt(step.track));
            case Step::Kind::refuse: return on_refused();
        }
    }
}

void Exchange::dispatch(Track track) {
    const Dispatch& dispatch = call_.dispatch(track);
    Attempt::Plan plan{.track = track, .service = record_.service, .grpc = grpc_, .callers_end = grpc_due()};
    if (!request_->is_safe()) {
        plan.reuse = http::Reuse::checked;
        if (generation_->caches()) plan.writes_to = resource_of(*request_);
    }
    if (request_->websocket) plan.reuse = http::Reuse::tunnel;
    if (dispatch.fresh_connection && !(request_->websocket && record_.service->config->http2))
        plan.reuse = http::Reuse::none;
    Attempt& attempt = shop_.attempts.take();
    attempts_[track] = &attempt;
    attempt.open(*this, generation_, *dispatch.endpoint, plan);
    if (!attempt.congested()) transmit(attempt);
}

void Exchange::transmit(Attempt& attempt) {
    if (escort_ != nullptr && !escort_->may_send()) return;
    const Dispatch& dispatch = call_.dispatch(attempt.track());
    record_.service->stats->of(shop_.index).time_left.observe(microseconds(dispatch.due - now()));
    attempt.send_head(shop_.composer.upstream_request(
        *request_,
        {*record_.route, provenance_, dispatch, now(), grpc_due() == never ? dispatch.due : grpc_due()}));
    call_.on_sent(attempt.track());
    streaming_ = false;
    if (record_.route->streaming) become_stream();
    if (!body_.empty()) attempt.send_body(body_.view());
    if (request_ended_) attempt.send_end(trailers_ ? (*trailers_)->fields : http::Fields());
}

TimePoint Exchange::grpc_due() const {
    return grpc_ && ends_by_ != never ? ends_by_ - record_.route->config->policy.reserve : never;
}

Attempt& Exchange::take_attempt(Track track) {
    Attempt& attempt = *std::exchange(attempts_[track], nullptr);
    attempt.hold(call_.take_permit(track));
    return attempt;
}

void Exchange::abandon(Track track) {
    take_attempt(track).abandon(escort_ != nullptr ? escort_->vigil() : nullptr);
}

void Exchange::on_upstream_writable(Attempt& attempt) {
    if (!attempt.sent()) {
        transmit(attempt);
    } else if (phase_ == Phase::calling && stalled_since_ != never) {
        // An upload that the upstream is taking, however slowly, is progress.
        waiting_since_ = std::exchange(stalled_since_, never);
    }
    phase_ == Phase::calling ? drive() : wait();
}

void Exchange::on_reply(Attempt& attempt, http::Head& head, const Reply& reply) {
    __builtin_prefetch(record_.route->stats.get());
    record_.route->leg.policy->prefetch();
    __builtin_prefetch(&record_.route->stats->of(shop_.index));
    excuse_wait();
    if (escort_ != nullptr)
        escort_->on_reply(head, record_.service->config->policy.unprocessed[reply.status]);
    call_.on_reply(attempt.track(), reply, now());
    reply_ = &head;
    verdict_ = reply.status;
    drive();
    // If the exchange has finished, it is a spare, and has nothing set aside.
    if (set_aside_ == nullptr) return;
    last_reply_ = std::make_shared<KeptReply>(head);
    std::exchange(set_aside_, nullptr)->drain(last_reply_);
}

void Exchange::on_failure(Attempt& attempt, Failure failure) {
    attempts_[attempt.track()] = nullptr;
    if (phase_ == Phase::relaying) return break_off();
    excuse_wait();
    call_.on_failure(attempt.track(), failure, now());
    drive();
}

void Exchange::on_refused() {
    phase_ = Phase::screening;
    const Refused& refused = call_.refused();
    if (refused.reply_stands && set_aside_ != nullptr) return relay(*std::exchange(set_aside_, nullptr));
    if (!refused.reply_stands || !last_reply_ || !last_reply_->whole) return refuse(refused);
    if (is_failure(verdict_) && fall_back()) return;
    const Composer::Answer kept = shop_.composer.kept(*last_reply_);
    mark_retried(kept.head);
    answer(kept, outcome_of(verdict_));
}

// Ends whatever is under way upstream, for an exchange that is ending some other way.
void Exchange::stop_call() {
    if (phase_ == Phase::gathering || phase_ == Phase::calling) {
        excuse_wait();
        call_.cancel(now());
        for (Step step; (step = call_.next(now())).kind != Step::Kind::refuse;) abandon(step.track);
    }
    phase_ = Phase::screening;
    for (Attempt*& attempt : attempts_) {
        if (attempt != nullptr) std::exchange(attempt, nullptr)->cut();
    }
}

}  // namespace stopbank::gateway
