#include "writes/intake.hpp"

#include <fmt/core.h>

#include "gateway/exchange.hpp"
#include "http/values.hpp"
#include "writes/stored.hpp"

namespace stopbank::writes {
namespace {

// For a route with no `max_body`: the body is held in memory, and in a row.
constexpr std::uint64_t usual_max_body_bytes = std::uint64_t{8} << 20U;

// Keeps an intake until the end of the turn, since it may be deep in one of its own calls.
struct Keeper final : net::Retirable {
    explicit Keeper(std::shared_ptr<Intake> kept) : intake(std::move(kept)) {}
    std::shared_ptr<Intake> intake;
};

// For a request with no route.
const config::Route& settings_of(const gateway::Record& record) {
    static const config::Route defaults;
    return record.route != nullptr ? *record.route->config : defaults;
}

}  // namespace

Intake::Intake(Means& means, const Arrival& arrival)
    : means_(means),
      shop_(arrival.shop),
      memory_(means.allowance),
      timer_(shop_.loop, [this] { whole_ ? on_time() : refuse(Refusal::request_timeout); }),
      caller_(&arrival.caller),
      record_(arrival.record),
      generation_(arrival.generation),
      certificate_(certificate_of(arrival.provenance, *arrival.record.request)),
      identity_(arrival.caller.caller()) {}

void Intake::take_over(gateway::Exchange& exchange, const gateway::Leg& leg) {
    exchange_ = &exchange;
    caller_->set_listener(*this);
    if (has_room_for(head().content_length.value_or(0))) screen(leg);
}

bool Intake::has_room_for(std::uint64_t body_bytes) {
    if (body_bytes > settings_of(record_).max_body_bytes.value_or(usual_max_body_bytes)) {
        refuse(Refusal::body_too_large);
    } else if (const auto shortage = shop_.refusal_for_memory()) {
        exchange_->refuse(*shortage);
    } else if (means_.allowance.spent()) {
        refuse(Refusal::store_unavailable, "too much is waiting to be stored");
    }
    return exchange_ != nullptr;
}

void Intake::gather() {
    if (head().has_body && head().fields.has(http::Token::expect)) {
        caller_->send_head({.reason = "Continue", .status = 100});
    }
    await_body();
}

void Intake::await_body() {
    timer_.set(now() + settings_of(record_).idle_timeout.value_or(generation_.config().limits.idle_timeout));
}

void Intake::on_body(std::string_view bytes) {
    memory_.add(bytes.size());
    if (!has_room_for(body_.size() + bytes.size())) return;
    body_ += bytes;
    await_body();
}

void Intake::on_end(const http::Fields& trailers) {
    whole_ = true;
    gathering_took_ = now() - began_at_;
    trailers_.assign({.fields = trailers});
    on_request();
}

void Intake::on_time() {
    refuse(Refusal::store_unavailable, "the store did not answer in time");
}

Duration Intake::patience() const {
    const Duration deadline = settings_of(record_).policy.deadline;
    return std::min(deadline, http::stated_timeout(head().fields).value_or(deadline));
}

bool Intake::withdraw() {
    const auto task = asked_.lock();
    return task && task->withdraw();
}

void Intake::refuse(Refusal reason, std::string_view detail, Duration wait) {
    exchange_->refuse({reason, wait + from_seconds(shop_.lane.random().between(0.1, 2))}, detail);
}

void Intake::answer(http::Head& head, std::string_view body) {
    exchange_->answer({head, body}, head.status >= 500 ? gateway::Outcome::error : gateway::Outcome::useful);
}

void Intake::answer_repeat(const store::KeyFinding& finding) {
    using Kind = store::KeyFinding::Kind;
    if (finding.kind == Kind::unknown)
        return exchange_->refuse({.reason = Refusal::outcome_unknown, .on_record = true});
    if (finding.kind == Kind::other_payload) return refuse(Refusal::key_reused);
    if (finding.kind == Kind::other_owner) {
        return refuse(Refusal::key_reused, "this key and request were first sent with other credentials");
    }
    if (finding.kind != Kind::done) return refuse(Refusal::key_in_progress);

    StoredReply reply = unpack_reply(finding.reply);
    if (!reply.whole) {
        return refuse(
            Refusal::reply_not_kept,
            reply.head.status == 0
                ? ""
                : fmt::format(
                      "the request with this key was executed, and answered {}, but the reply was not kept",
                      reply.head.status));
    }
    ++means_.replays;
    reply.head.fields.remove("Idempotent-Replayed");
    reply.head.fields.add("Idempotent-Replayed", "true");
    if (!reply.trailers.empty()) replayed_trailers_ = &reply.trailers;
    answer(reply.head, reply.body);
}

void Intake::send_head(const http::Head& head) {
    if (caller_ == nullptr) return;
    if (replayed_trailers_ == nullptr) return caller_->send_head(head);
    // HTTP/1.1 has trailers only after a body of no stated length.
    http::Head open_ended = head;
    open_ended.has_body = true;
    open_ended.content_length.reset();
    caller_->send_head(open_ended);
}

void Intake::send_body(std::string_view bytes) {
    if (caller_ != nullptr) caller_->send_body(bytes);
}

void Intake::send_end(const http::Fields& trailers) {
    if (caller_ != nullptr) caller_->send_end(replayed_trailers_ != nullptr ? *replayed_trailers_ : trailers);
    forget_caller();
}

void Intake::reset() {
    if (caller_ != nullptr) caller_->reset();
    forget_caller();
}

void Intake::on_writable() {
    if (exchange_ != nullptr) listener_->on_writable();
}

void Intake::on_broken(http::Breakage breakage) {
    forget_caller();
    if (exchange_ != nullptr) listener_->on_broken(breakage);
}

void Intake::forget_caller() {
    caller_ = nullptr;
    retire_if_over();
}

void Intake::on_finish(const gateway::Record& /*record*/) {
    exchange_ = nullptr;
    timer_.cancel();
    withdraw();
    retire_if_over();
}

void Intake::retire_if_over() {
    if (caller_ == nullptr && exchange_ == nullptr && self_)
        shop_.loop.retire(std::make_unique<Keeper>(std::move(self_)));
}

}  // namespace stopbank::writes
