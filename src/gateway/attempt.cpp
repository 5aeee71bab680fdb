#include "gateway/attempt.hpp"

#include "gateway/exchange.hpp"
#include "gateway/grpc.hpp"
#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::gateway {
namespace {

// Past these, a new connection is cheaper than the rest of a reply that nobody wants.
constexpr std::size_t max_drained_bytes = std::size_t{64} << 10U;
constexpr Duration drain_time = std::chrono::seconds(1);

Failure failure_of(http::Breakage breakage, bool sent) {
    switch (breakage) {
        case http::Breakage::unreachable: return Failure::connect;
        case http::Breakage::stale: return sent ? Failure::stale : Failure::unseen;
        case http::Breakage::refused: return Failure::unseen;
        case http::Breakage::shortage: return Failure::local;
        case http::Breakage::gone: break;
    }
    return sent ? Failure::reset : Failure::unseen;
}

}  // namespace

Attempt::Attempt(Workshop& shop) : shop_(shop), timer_(shop.loop, [this] { on_timer(); }) {}

void Attempt::open(Exchange& exchange, const PinnedGeneration& generation, Endpoint& endpoint,
                   const Plan& plan) {
    exchange_ = &exchange;
    generation_ = generation;
    endpoint_ = &endpoint;
    plan_ = plan;
    sent_ = sent_whole_ = answered_ = verdict_follows_ = false;
    const config::Upstream& upstream = *plan.service->config;
    origin_ = &shop_.origins.of(endpoint, plan.service->transport);
    stream_ = &origin_->open(*this, plan.reuse, upstream.keep_alive);
    if (congested()) timer_.set(shop_.loop.now() + upstream.connect_timeout);
}

void Attempt::send_head(const http::Head& head) {
    timer_.cancel();
    sent_ = true;
    sent_at_ = shop_.loop.now();
    stream_->send_head(head);
}

void Attempt::send_end(const http::Fields& trailers) {
    sent_whole_ = true;
    sent_at_ = shop_.loop.now();
    stream_->send_end(trailers);
}

void Attempt::abandon(std::shared_ptr<Vigil> vigil) {
    exchange_ = nullptr;
    if (!sent_whole_) return cut();
    if (vigil && !answered_) {
        vigil_ends_ = shop_.loop.now() + vigil->listen_for;
        vigil_ = std::move(vigil);
    }
    note_write();
    listen_on();
}

// The slot is given back when the permit says, however long the vigil lasts.
void Attempt::listen_on() {
    const TimePoint now = shop_.loop.now();
    const bool lingers = now < permit_.linger_until();
    if (vigil_ && now >= vigil_ends_) vigil_.reset();
    if (!lingers && !vigil_) return cut();
    if (!lingers) permit_ = Permit();
    timer_.set(std::min(lingers ? permit_.linger_until() : never, vigil_ ? vigil_ends_ : never));
}

void Attempt::on_late_head(const http::Head& head, const Reply& reply) {
    const TimePoint now = shop_.loop.now();
    permit_.on_late_reply(reply, now);
    if (!vigil_) return drain(nullptr);
    drain(vigil_->on_reply(head, plan_.service->config->policy.unprocessed[reply.status]));
    timer_.set(std::max(vigil_ends_, now + drain_time));
}

void Attempt::drain(std::shared_ptr<KeptReply> copy) {
    exchange_ = nullptr;
    copy_ = std::move(copy);
    drained_bytes_ = 0;
    timer_.set(shop_.loop.now() + drain_time);
}

void Attempt::cut() {
    stream_->reset();
    release();
}

Reply Attempt::summary_of(const http::Head& head) const {
    Reply reply{.status = head.status};
    if (plan_.grpc && head.status == 200)
        reply = grpc_reply(head.fields).value_or(Reply{.verdict_follows = true});
    if (reply.status < 400) return reply;
    if (const auto wait = head.fields.find(http::Token::retry_after)) {
        reply.retry_after = http::parse_retry_after(*wait, std::time(nullptr));
    }
    reply.retry_forbidden |=
        http::same_text(head.fields.find(http::Token::stopbank_retry).value_or(""), "no");
    return reply;
}

std::optional<Reply> Attempt::grpc_reply(const http::Fields& fields) const {
    const TimePoint now = shop_.loop.now();
    return grpc::reply_in(fields,
                          plan_.callers_end - now <= (now - sent_at_) / 10 + std::chrono::milliseconds(2));
}

void Attempt::give_verdict(const Reply& reply) {
    verdict_follows_ = false;
    permit_.on_verdict(reply, shop_.loop.now());
    if (exchange_ != nullptr) exchange_->on_verdict(reply);
}

void Attempt::on_head(http::Head& head) {
    // Some servers say 408 to a connection that is idle, as one that an escort holds back is.
    if (!sent_) {
        stream_->reset();
        return fail(Failure::unseen);
    }
    if (head.informational()) {
        if (exchange_ != nullptr) exchange_->on_interim(head);
        return;
    }
    answered_ = true;
    const TimePoint now = shop_.loop.now();
    plan_.service->stats->of(shop_.index).latency.observe(microseconds(now - sent_at_));
    if (plan_.writes_to &&
        (head.status / 100 == 4 || plan_.service->config->policy.unprocessed[head.status])) {
        plan_.writes_to.reset();
    }
    note_write();
    const Reply reply = summary_of(head);
    verdict_follows_ = reply.verdict_follows;
    if (exchange_ != nullptr) return exchange_->on_reply(*this, head, reply);
    on_late_head(head, reply);
}

void Attempt::on_body(std::string_view bytes) {
    if (exchange_ != nullptr) return exchange_->on_reply_body(*this, bytes);
    drained_bytes_ += static_cast<std::uint32_t>(bytes.size());
    if (drained_bytes_ > (vigil_ ? vigil_->max_body_bytes : max_drained_bytes)) return cut();
    if (copy_) copy_->body += bytes;
}

bool Attempt::passes_pipe_on() const {
    return exchange_ != nullptr && exchange_->passes_reply_pipe_on();
}

void Attempt::on_piped(net::Pipe& body) {
    exchange_->on_reply_piped(*this, body);
}

void Attempt::on_end(const http::Fields& trailers) {
    if (copy_) copy_->complete(trailers);
    // gRPC-Web puts its status in the body, where it is not looked for.
    if (verdict_follows_) give_verdict(grpc_reply(trailers).value_or(Reply()));
    if (exchange_ != nullptr) exchange_->on_reply_end(*this, trailers);
    release();
}

void Attempt::on_fault(const http::Fault& /*fault*/) {
    on_broken(http::Breakage::gone);
}

void Attempt::on_broken(http::Breakage breakage) {
    if (breakage == http::Breakage::shortage) shop_.client.close_some_idle_connections();
    if (breakage == http::Breakage::unreachable) count_connect_failure(origin_->last_failure());
    fail(failure_of(breakage, sent_));
}

void Attempt::count_connect_failure(const char* cause) {
    plan_.service->stats->of(shop_.index).connect_failures.add();
    plan_.service->stats->note_connect_failure(cause);
}

void Attempt::fail(Failure failure) {
    if (verdict_follows_) give_verdict({.status = 502});
    note_write();
    if (exchange_ != nullptr) exchange_->on_failure(*this, failure);
    release();
}

void Attempt::on_writable() {
    if (!sent_) timer_.cancel();
    if (exchange_ != nullptr) exchange_->on_upstream_writable(*this);
}

// With an exchange, the timer runs only while connecting.
void Attempt::on_timer() {
    if (sent_) return answered_ ? cut() : listen_on();
    const TimePoint now = shop_.loop.now();
    const Duration timeout = plan_.service->config->connect_timeout;
    if (shop_.lane.lagged(now - timeout, now)) return timer_.set(now + timeout);
    stream_->reset();
    count_connect_failure("the connection was not established in time");
    fail(Failure::connect);
}

// Called whenever the write may have taken effect since the last call.
void Attempt::note_write() {
    if (plan_.writes_to && sent_) shop_.cache.note_write(*plan_.writes_to);
}

void Attempt::release() {
    if (!answered_) note_write();
    timer_.cancel();
    exchange_ = nullptr;
    permit_ = Permit();
    copy_.reset();
    vigil_.reset();
    generation_.reset();
    shop_.attempts.give_back(*this);
}

}  // namespace stopbank::gateway
