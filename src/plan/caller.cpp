#include "plan/caller.hpp"

#include <algorithm>

namespace stopbank::plan {

Caller::Caller(Clock& clock, Network& network, Replica& replica, Listener& listener)
    : clock_(clock),
      network_(network),
      replica_(replica),
      listener_(listener),
      call_(replica.lane(), *this) {}

void Caller::start(const Flow& flow, Tally& tally) {
    flow_ = flow;
    tally_ = &tally;
    outcome_ = &tally.silent;
    arrived_ = clock_.now();
    first_sent_ = never;
    tries_ = 0;
    ++tally.offered;
    try_once();
    replica_.end_turn();
}

void Caller::on_event(std::uint64_t tag) {
    if (TimePoint(Duration(tag)) != alarm_) return;
    alarm_ = never;
    if (calling_) {
        advance();
    } else if (tally_ != nullptr) {
        try_once();
    }
    replica_.end_turn();
}

void Caller::on_reply(Track track, unsigned status) {
    statuses_[track] = status;
    call_.on_reply(track, {.status = status}, clock_.now());
    advance();
}

void Caller::on_failure(Track track, Failure failure) {
    call_.on_failure(track, failure, clock_.now());
    advance();
}

void Caller::try_once() {
    const Stream& stream = *flow_.stream;
    ++tries_;
    calling_ = true;
    hang_up_at_ = stream.timeout ? clock_.now() + *stream.timeout : never;
    const CallRequest request{.tenant = stream.tenant,
                              .address = stream.tenant,
                              .timeout = stream.timeout,
                              .safe = stream.safe,
                              .has_idempotency_key = stream.keyed,
                              .already_retried = flow_.background,
                              .bytes = stream.bytes,
                              .background = flow_.background};
    if (call_.begin(replica_.policy().route(flow_.route), request, clock_.now())) {
        advance();
    } else {
        end_try(&tally_->refusals[static_cast<std::size_t>(call_.refused().reason)]);
    }
}

void Caller::advance() {
    const TimePoint now = clock_.now();
    while (calling_) {
        const Step step = call_.next(now);
        switch (step.kind) {
            case Step::Kind::wait:
                if (now < hang_up_at_) return set_alarm(std::min(call_.wake_at(), hang_up_at_));
                call_.cancel(now);
                break;
            case Step::Kind::send: send(step.track); break;
            case Step::Kind::abandon:
                network_.abandon(tickets_[step.track], call_.take_permit(step.track));
                break;
            case Step::Kind::set_aside: static_cast<void>(call_.take_permit(step.track)); break;
            case Step::Kind::relay:
                static_cast<void>(call_.take_permit(step.track));
                return end_try(statuses_[step.track] < 500 ? &tally_->useful : &tally_->failed);
            case Step::Kind::refuse:
                if (call_.refused().reply_stands) return end_try(&tally_->failed);
                return end_try(&tally_->refusals[static_cast<std::size_t>(call_.refused().reason)]);
        }
    }
}

void Caller::send(Track track) {
    const std::size_t instance = Replica::instance_of(*call_.dispatch(track).endpoint);
    const auto sent = network_.send({&replica_, this, track}, flow_.service, instance, flow_.stream->cost);
    tickets_[track] = sent.ticket;
    if (!sent.connected) return;
    first_sent_ = std::min(first_sent_, clock_.now());
    call_.on_sent(track);
}

// An earlier alarm is left to ring, even that of a past request: it costs less than a second event.
void Caller::set_alarm(TimePoint due) {
    if (due >= alarm_) return;
    alarm_ = due;
    clock_.schedule(due, *this, due.time_since_epoch().count());
}

void Caller::end_try(std::uint64_t* heard) {
    calling_ = false;
    if (clock_.now() < hang_up_at_) outcome_ = heard;
    const bool useful = outcome_ == &tally_->useful;
    if (!useful && tries_ < flow_.stream->tries) return set_alarm(clock_.now());
    ++*outcome_;
    tally_ = nullptr;
    listener_.on_finished(*this, useful ? std::optional(clock_.now() - arrived_) : std::nullopt);
}

}  // namespace stopbank::plan
