#include "gateway/auth_check.hpp"

#include <fmt/core.h>

#include "gateway/exchange.hpp"
#include "http/values.hpp"

namespace stopbank::gateway {
namespace {

using http::Token;

// Room for a page that explains a denial.
constexpr std::size_t max_reply_bytes = std::size_t{256} << 10U;
// The call's own deadline, which knows whom to blame, is left to pass first. It does not cover the body.
constexpr Duration overdue_after = std::chrono::milliseconds(20);

// What nginx's users call them, then what Traefik and Caddy do.
constexpr auto method_fields = std::to_array<std::string_view>({"X-Original-Method", "X-Forwarded-Method"});
constexpr auto target_fields = std::to_array<std::string_view>({"X-Original-URI", "X-Forwarded-Uri"});

// They are about the request's body or the reply that it wants, and the question has neither.
constexpr auto beside_the_question = std::to_array<std::string_view>(
    {"Content-Type", "Content-Encoding", "Expect", "Idempotency-Key", "If-Match", "If-Modified-Since",
     "If-None-Match", "If-Range", "If-Unmodified-Since", "Prefer", "Range", "Trailer"});

// As CGI, WSGI and their like read names: to them X-User, x_user and X.User are one.
bool is_among(std::string_view name, const auto& names) {
    const auto fold = [](char byte) {
        const char small = http::lower(byte);
        return (small >= 'a' && small <= 'z') || (small >= '0' && small <= '9') ? small : '-';
    };
    return std::ranges::any_of(
        names, [&](std::string_view other) { return std::ranges::equal(name, other, {}, fold, fold); });
}

}  // namespace

AuthCheck::AuthCheck(Workshop& shop, PinnedGeneration generation, const ServedRoute& route,
                     const Record& record, http::ServerStream& inner, Listener& listener, Exchange& exchange)
    : StreamFilter(shop.loop, inner, listener),
      shop_(shop),
      generation_(std::move(generation)),
      route_(route),
      auth_(*route_.config->auth),
      client_(record.client),
      caller_(inner.caller()),
      exchange_(exchange),
      timer_(shop.loop, [this] { on_overdue(); }) {
    http::Head request = *record.request;
    request.fields = without_claims(request.fields, auth_);
    request_.assign(request);
}

http::Fields without_claims(const http::Fields& fields, const config::Auth& auth) {
    http::Fields rest;
    for (const http::Field& field : fields) {
        if (!is_among(field.name, auth.copy_headers)) rest.add(field);
    }
    return rest;
}

void AuthCheck::start() {
    inner_.set_paused(true);
    compose_question();
    const Duration deadline = route_.config->policy.deadline;
    timer_.set(loop_.now() + std::min(deadline, http::stated_timeout(request_->fields).value_or(deadline)) +
               overdue_after);
    // Nothing that the request says of its tenant can be believed yet.
    const ServedRoute& check = generation_->routes()[route_.auth_route];
    errand_.start(shop_, generation_,
                  {.route = &check,
                   .head = &question_,
                   .caller = &caller_,
                   .tenant = client_,
                   .max_reply_bytes = max_reply_bytes},
                  [this](const Errand::Result& result) { on_result(result); });
}

void AuthCheck::compose_question() {
    question_ = {.method = "GET", .target = auth_.target, .authority = request_->authority};
    for (const http::Field& field : request_->fields) {
        const bool asks_for_stream = field.token == Token::accept && field.value == "text/event-stream";
        if (!asks_for_stream && !is_among(field.name, beside_the_question) &&
            !is_among(field.name, method_fields) && !is_among(field.name, target_fields)) {
            question_.fields.add(field);
        }
    }
    for (const std::string_view name : method_fields) question_.fields.add(name, request_->method);
    for (const std::string_view name : target_fields) question_.fields.add(name, request_->target);
}

void AuthCheck::on_result(const Errand::Result& result) {
    count(result.record, *generation_, shop_.index, loop_.now());
    if (!std::exchange(asking_, false)) return;
    timer_.cancel();
    if (result.refused) {
        return exchange_.on_unchecked(*result.refused, "the authentication service gave no answer");
    }
    if (!result.reply || !result.reply->whole) {
        return exchange_.on_unchecked({Refusal::upstream_failed},
                                      "the authentication service's reply broke off, or was too large");
    }
    const http::Head& reply = *result.reply->head;
    if (reply.status == 401 || reply.status == 403) return exchange_.on_denied(*result.reply);
    const bool stand_in = reply.fields.has(Token::stopbank_fallback);
    if (reply.status / 100 == 2 && !stand_in) return allow(reply);
    exchange_.on_unchecked({Refusal::upstream_failed},
                           fmt::format("the authentication service answered {}{}", reply.status,
                                       stand_in ? " from a fallback" : ""));
}

void AuthCheck::allow(const http::Head& reply) {
    http::Head request = *request_;
    for (const http::Field& field : reply.fields) {
        const auto copied = [&](std::string_view name) { return http::same_text(name, field.name); };
        if (std::ranges::any_of(auth_.copy_headers, copied)) request.fields.add(field);
    }
    inner_.set_paused(false);
    exchange_.on_allowed(request);
    if (early_trailers_) StreamFilter::on_end((*early_trailers_)->fields);
}

void AuthCheck::on_overdue() {
    asking_ = false;
    exchange_.on_unchecked({Refusal::deadline_exceeded},
                           "the authentication service did not finish its reply in time");
}

void AuthCheck::on_end(const http::Fields& trailers) {
    if (listener_ == nullptr) return;
    if (!asking_) return listener_->on_end(without_claims(trailers, auth_));
    early_trailers_ = http::copy_of(without_claims(trailers, auth_));
}

void AuthCheck::on_over() {
    asking_ = false;
    timer_.cancel();
    errand_.cancel();
}

}  // namespace stopbank::gateway
