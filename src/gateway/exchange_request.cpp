// The request's side of an exchange: screening its head, taking its body, and the clock that either may stop.

#include "gateway/cache_rules.hpp"
#include "gateway/exchange.hpp"
#include "gateway/grpc.hpp"
#include "http/values.hpp"

namespace stopbank::gateway {
namespace {

using http::Token;

// A body up to this size is read before the request takes a slot, so that a slow caller holds none.
constexpr std::uint64_t small_body_bytes = std::uint64_t{64} << 10U;
// A body of unknown length may be one side of a conversation, which waits for the other.
constexpr Duration gathering_time = std::chrono::milliseconds(100);
// Up to here a body is kept while it streams, for another attempt. An HTTP/2 server may refuse any request.
constexpr std::size_t max_resent_bytes = std::size_t{1} << 20U;

bool asks_for_events(const http::Head& request) {
    return request.fields.find(Token::accept).value_or("") == "text/event-stream";
}

}  // namespace

Exchange::Exchange(Workshop& shop)
    : shop_(shop), timer_(shop.loop, [this] { on_timer(); }), call_(shop.lane, *this) {}

void Exchange::begin(http::ServerStream& caller, const PinnedGeneration& generation) {
    caller_ = &caller;
    caller.set_listener(*this);
    generation_ = generation;
    phase_ = Phase::screening;
    escort_ = nullptr;
    grpc_ = is_errand_ = began_call_ = streaming_ = buffering_ = false;
    authenticated_in_ = {};
    waiting_since_ = stalled_since_ = ends_by_ = never;
    received_bytes_ = 0;
    record_ = {.arrived_at = now(), .client = caller.caller().address};
}

void Exchange::reject(http::ServerStream& caller, const http::Fault& fault,
                      const PinnedGeneration& generation) {
    begin(caller, generation);
    on_fault(fault);
}

void Exchange::start(http::ServerStream& caller, const http::Head& head, const PinnedGeneration& generation) {
    begin(caller, generation);
    request_.assign(head);
    record_.request = &*request_;
    grpc_ = grpc::is_call(head);
    identify();
    if (provenance_.caller->redirect_port) return redirect();

    if (generation->has_jobs() && head.target.starts_with(Registrar::jobs_path) && hand_over({})) return;
    const Router::Match match = generation->router().find(head);
    if (match.kind == Router::Match::Kind::none) return refuse({Refusal::no_route});
    if (match.kind == Router::Match::Kind::ambiguous) {
        return refuse({Refusal::bad_request},
                      "dot segments or encoded separators lead this path out of its route");
    }
    const ServedRoute& route = generation->routes()[match.route];
    route.leg.policy->prefetch();
    record_.route = &route;
    if (head.content_length > route.max_body_bytes) return refuse({Refusal::body_too_large});
    if (http::forwards_left(head) == 0) {
        return answer(shop_.composer.empty(head.method == "OPTIONS" ? 200 : 501), Outcome::refused);
    }
    if (route.filtered && route.config->auth) return authenticate(route);
    admit();
}

void Exchange::identify() {
    provenance_ = provenance_of(caller_->caller(), *request_, generation_->config().trusted_proxies);
    record_.client = provenance_.client;
    const std::string& tenant_header = generation_->config().tenant_header;
    record_.tenant =
        tenant_header.empty() ? record_.client : request_->fields.find(tenant_header).value_or("");
}

void Exchange::admit() {
    if (may_buffer() && record_.route->config->buffer.response != 0) buffer_response();
    if (record_.route->shelf) visit_cache();
    heed_flags();
}

void Exchange::heed_flags() {
    const Switch* active = active_switch();
    if (active == nullptr) return screen(record_.route->leg);
    using Action = config::FlagRule::Action;
    if (active->rule->action == Action::reroute) return screen(active->detour);
    record_.refusal = Refusal::maintenance;
    if (active->rule->action != Action::refuse && fall_back()) return;
    refuse({Refusal::maintenance, sometime_soon()}, active->rule->message);
}

void Exchange::redirect() {
    if (request_->authority.empty())
        return refuse({Refusal::bad_request}, "without a Host there is nowhere to redirect to");
    answer(shop_.composer.redirect_to_https(*request_, *provenance_.caller->redirect_port),
           Outcome::redirected);
}

void Exchange::visit_cache() {
    if (!request_->is_read() || request_->has_body || request_->websocket) return;
    const config::CachedFallback& settings = *record_.route->config->cached_fallback;
    if (auto url = owned_url(*request_, settings, generation_->config().tenant_header)) {
        *url += certificate_of(provenance_, *request_);
        cache_ = std::make_unique<CacheVisit>(
            shop_.cache, shop_.cache.key(*record_.route->shelf, resource_of(*request_), std::move(*url)),
            *request_, settings);
    }
}

const Switch* Exchange::active_switch() {
    for (const Switch& candidate : record_.route->switches) {
        if (!candidate.flag->load(std::memory_order_relaxed)) continue;
        const bool sampled = candidate.rule->action == config::FlagRule::Action::sample &&
                             shop_.lane.random().fraction() < candidate.rule->share;
        return sampled ? nullptr : &candidate;
    }
    return nullptr;
}

void Exchange::screen(const Leg& leg) {
    if ((escort_ != nullptr || record_.route->durable) && hand_over(leg)) return;
    if (const auto refused = begin_call(leg, false)) {
        return refuse(*refused, began_call_ || refused->shortage
                                    ? ""
                                    : "the service has as many streams open as it may");
    }
    const http::Head& head = *request_;
    owes_continue_ = head.has_body && head.fields.has(Token::expect);
    if (head.has_body && may_buffer() && record_.route->config->buffer.request != 0) return buffer_request();
    if (head.content_length > small_body_bytes) return drive();
    // Without a body, the end comes next.
    if (head.has_body) wait();
}

std::optional<Refused> Exchange::begin_call(const Leg& leg, bool background) {
    const http::Head& head = *request_;
    record_.service = leg.service;
    if (auto refused = shop_.refusal_for_memory()) return refused;
    if (head.websocket || record_.route->streaming || asks_for_events(head)) {
        seat_ = take_seat(*leg.service->streams, leg.service->config->max_streams);
        if (!seat_) return Refused{Refusal::overloaded, sometime_soon()};
    }
    const CallRequest request{
        .tenant = record_.tenant,
        .address = record_.client,
        .timeout = http::stated_timeout(head.fields),
        .spent = authenticated_in_,
        .safe = head.is_safe(),
        .has_idempotency_key = !head.fields.find(Token::idempotency_key).value_or("").empty(),
        .already_retried =
            background || http::whole_number(head.fields.find(Token::x_attempt).value_or("")) > 1,
        .bytes = request_.bytes(),
        .background = background,
    };
    began_call_ = true;
    if (!call_.begin(*leg.policy, request, now())) return call_.refused();

    if (const auto text = head.fields.find(Token::grpc_timeout)) {
        if (const auto timeout = http::parse_grpc_timeout(*text))
            ends_by_ = now() + *timeout - authenticated_in_;
    }
    phase_ = Phase::gathering;
    resendable_ = true;
    request_ended_ = false;
    owes_continue_ = false;
    return std::nullopt;
}

void Exchange::on_body(std::string_view bytes) {
    received_bytes_ += bytes.size();
    if (received_bytes_ > record_.route->max_body_bytes && !request_->websocket)
        return refuse({Refusal::body_too_large});
    keep_for_resending(bytes);
    for (Attempt* attempt : attempts_) {
        if (attempt != nullptr) attempt->send_body(bytes);
    }
    if (phase_ == Phase::gathering && received_bytes_ > small_body_bytes) return drive();
    wait();
}

Attempt* Exchange::sole_attempt() const {
    const auto [first, second] = attempts_;
    return first == nullptr ? second : second == nullptr ? first : nullptr;
}

// The body has a stated length, which has been checked.
bool Exchange::passes_pipe_on() const {
    return !resendable_ && sole_attempt() != nullptr && sole_attempt()->takes_pipe();
}

void Exchange::on_piped(net::Pipe& body) {
    received_bytes_ += body.size();
    sole_attempt()->send_piped(body);
    wait();
}

void Exchange::keep_for_resending(std::string_view bytes) {
    if (!resendable_) return;
    if (phase_ == Phase::gathering) {
        call_.add_bytes(bytes.size());
    } else if (phase_ == Phase::relaying || !(call_.may_resend() || record_.service->config->http2) ||
               request_->content_length.value_or(received_bytes_) > max_resent_bytes) {
        resendable_ = false;
        if (phase_ == Phase::calling) call_.forbid_resend();
        return body_.clear();
    }
    body_.append(bytes);
}

void Exchange::on_end(const http::Fields& trailers) {
    request_ended_ = true;
    if (!trailers.empty()) trailers_ = http::copy_of(trailers);
    for (Attempt* attempt : attempts_) {
        if (attempt != nullptr) attempt->send_end(trailers);
    }
    phase_ == Phase::relaying ? wait() : drive();
}

void Exchange::on_fault(const http::Fault& fault) {
    switch (fault.kind) {
        case http::Fault::Kind::malformed: return refuse({Refusal::bad_request}, fault.text);
        case http::Fault::Kind::head_too_large: return refuse({Refusal::headers_too_large}, fault.text);
        case http::Fault::Kind::head_too_slow: return refuse({Refusal::request_timeout}, fault.text);
        case http::Fault::Kind::no_memory: break;
    }
    Refused refused = shop_.memory_refusal();
    if (phase_ == Phase::calling) {
        stop_call();
        // Part of a write has gone upstream, so nothing may promise that none of it was done.
        if (call_.refused().reason == Refusal::outcome_unknown) refused.reason = Refusal::outcome_unknown;
    }
    refuse(refused);
}

// An attempt that is congested, or a spool, holds about one read.
std::size_t Exchange::held_bytes(TimePoint unmoved_since) const {
    if (waiting_since_ > unmoved_since) return 0;
    const bool backed_up = buffering_ || stalled_since_ != never;
    return sizeof *this + request_.bytes() + body_.capacity() + (cache_ ? cache_->held_bytes() : 0) +
           (backed_up ? shop_.loop.scratch().size() : 0);
}

void Exchange::on_broken(http::Breakage /*breakage*/) {
    stop_call();
    finish(Outcome::cancelled);
}

// Sets the flow of the request's body and the timer for whatever must happen next.
void Exchange::wait() {
    const bool awaits_body = (request_->has_body || request_->websocket) && pace_body();
    if (phase_ == Phase::calling && !awaits_body) return timer_.set(std::min(call_.wake_at(), ends_by_));

    TimePoint due = std::min(now() + record_.route->idle_timeout, ends_by_);
    const TimePoint lasting_at = record_.arrived_at + gathering_time;
    // A gRPC call that is not whole by the end of this turn is most likely a stream.
    if (phase_ == Phase::gathering && !request_->content_length && !buffering_)
        due = std::min(due, grpc_ ? now() : lasting_at);
    if (phase_ == Phase::calling && !streaming_ && !request_->content_length) {
        if (now() < lasting_at) {
            due = std::min(due, lasting_at);
        } else {
            become_stream();
        }
    }
    timer_.set(due);
}

// Lets the body flow only while every attempt can take it, so that none misses a part. Says whether it does.
bool Exchange::pace_body() {
    excuse_wait();
    const auto stalled = [](const Attempt* one) { return one != nullptr && one->sent() && one->congested(); };
    stalled_since_ = std::ranges::any_of(attempts_, stalled) ? std::min(stalled_since_, now()) : never;
    if (request_ended_) return false;

    const auto takes_body = [](const Attempt* one) {
        return one == nullptr || (one->sent() && !one->congested());
    };
    const bool flows = phase_ == Phase::gathering ||
                       (attempts_ != decltype(attempts_)() && std::ranges::all_of(attempts_, takes_body));
    caller_->set_paused(!flows);
    if (!flows) return false;
    if (std::exchange(owes_continue_, false) && phase_ != Phase::relaying) {
        caller_->send_head({.reason = "Continue", .status = 100});
    }
    waiting_since_ = now();
    return true;
}

// It trades its place under the adaptive limit for a seat among the streams, if there is one.
void Exchange::become_stream() {
    if (!seat_) seat_ = take_seat(*record_.service->streams, record_.service->config->max_streams);
    if (!seat_) return;
    streaming_ = true;
    call_.on_streaming(now());
}

// Time spent on the request's body is charged to neither the deadline nor the upstream.
void Exchange::excuse_wait() {
    if (waiting_since_ == never) return;
    if (phase_ != Phase::relaying) call_.excuse(now() - waiting_since_);
    waiting_since_ = never;
}

void Exchange::on_timer() {
    const bool overdue = now() >= ends_by_;
    if (phase_ == Phase::relaying)
        return grpc_ && overdue && request_->accepts_trailers ? end_overdue_call() : break_off();
    const bool stalled = waiting_since_ != never && now() - waiting_since_ >= record_.route->idle_timeout;
    // The call's clock stops for the body. The caller's does not.
    const bool cut_off = overdue && (waiting_since_ != never || call_.wake_at() > now());
    if (!cut_off && !stalled) return drive();
    stop_call();
    // The upstream may have had all that it needed, although the request never ended.
    const Refusal reason = call_.refused().reason;
    const bool doubtful =
        reason == Refusal::outcome_unknown && (grpc_ || request_->content_length == received_bytes_);
    refuse({.reason = cut_off || doubtful ? reason : Refusal::request_timeout, .timed_out = true});
}

}  // namespace stopbank::gateway
