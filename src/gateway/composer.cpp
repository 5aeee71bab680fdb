#include "gateway/composer.hpp"

#include <fmt/compile.h>

#include "gateway/grpc.hpp"
#include "gateway/json_text.hpp"
#include "gateway/origins.hpp"
#include "gateway/refusal_wording.hpp"
#include "http/values.hpp"

namespace stopbank::gateway {
namespace {

using http::Digits;
using http::Token;
using http::token_set;
using namespace std::chrono_literals;

bool worth_waiting(unsigned status) {
    return status == 503 || status == 429;
}

// Never zero, which some read as no limit.
std::uint64_t milliseconds_down(Duration duration) {
    return static_cast<std::uint64_t>(std::max<Duration::rep>(duration / 1ms, 1));
}

std::uint64_t seconds_up(Duration duration) {
    return static_cast<std::uint64_t>(std::chrono::ceil<std::chrono::seconds>(duration).count());
}

void apply(const config::HeaderEdits& edits, http::Head& head) {
    for (const std::string& name : edits.remove) head.fields.remove(name);
    for (const config::Header& header : edits.set) {
        if (http::token_of(header.name) == Token::host) {
            head.authority = header.value;
            continue;
        }
        head.fields.remove(header.name);
        head.fields.add(header.name, header.value);
    }
    for (const config::Header& header : edits.add) head.fields.add(header.name, header.value);
}

void replace(http::Fields& fields, Token token, std::string_view value) {
    fields.remove(token_set(token));
    fields.add(token, value);
}

}  // namespace

const http::Head& Composer::upstream_request(const http::Head& request, const Forwarding& forwarding) {
    const auto& [route, provenance, dispatch, now, grpc_due] = forwarding;
    head_ = request;
    http::Fields& fields = head_.fields;
    const EndpointSpec& endpoint = dispatch.endpoint->spec();
    const bool third_party = !endpoint.host.empty();
    // The gateway answers an expectation itself.
    fields.remove(token_set(Token::expect, Token::x_forwarded_for));
    if (third_party || provenance.trust != Trust::trusted) {
        fields.remove(
            token_set(Token::x_forwarded_host, Token::x_forwarded_proto, Token::x_forwarded_client_cert));
    }
    if (!third_party) describe_caller(request, provenance);
    if (third_party || head_.authority.empty()) head_.authority = own_authority(endpoint);
    if (const auto left = http::forwards_left(request)) {
        replace(fields, Token::max_forwards, (forwards_ = Digits(*left - 1)).view());
    }
    if (route.reshapes) reshape(*route.config);
    state_time_left(dispatch.due - now, grpc_due - now);
    if (dispatch.number > 1) replace(fields, Token::x_attempt, (attempt_ = Digits(dispatch.number)).view());
    return head_;
}

// What a trusted proxy has said stands.
void Composer::describe_caller(const http::Head& request, const Provenance& provenance) {
    const http::Caller& caller = *provenance.caller;
    http::Fields& fields = head_.fields;
    std::string_view hops = caller.address;
    if (request.fields.has(Token::x_forwarded_for) && provenance.trust != Trust::untrusted) {
        forwarded_for_ = request.fields.combined(name_of(Token::x_forwarded_for)).value_or("");
        hops = forwarded_for_.append(forwarded_for_.empty() ? "" : ", ").append(caller.address);
    }
    fields.add(Token::x_forwarded_for, hops);
    if (!fields.has(Token::x_forwarded_proto))
        fields.add(Token::x_forwarded_proto, caller.secure ? "https" : "http");
    if (!fields.has(Token::x_forwarded_host) && !request.authority.empty()) {
        fields.add(Token::x_forwarded_host, request.authority);
    }
    if (caller.certificate && !fields.has(Token::x_forwarded_client_cert)) {
        certificate_.assign("Hash=").append(caller.certificate->fingerprint).append(";Subject=");
        append_quoted(certificate_, caller.certificate->subject);
        fields.add(Token::x_forwarded_client_cert, certificate_);
    }
}

void Composer::reshape(const config::Route& route) {
    apply(route.request_headers, head_);
    if (head_.target == "*") return;
    const std::string_view rest = without_prefix(head_.target, route.strip_prefix);
    target_ = route.add_prefix;
    if (target_.empty() && !rest.starts_with('/')) target_ = "/";
    head_.target = target_.append(rest);
}

void Composer::state_time_left(Duration left, Duration grpc_left) {
    milliseconds_ = Digits(milliseconds_down(left));
    http::Fields& fields = head_.fields;
    replace(fields, Token::x_timeout_ms, milliseconds_.view());
    if (fields.has(Token::envoy_timeout)) replace(fields, Token::envoy_timeout, milliseconds_.view());
    if (fields.has(Token::grpc_timeout)) {
        const std::uint64_t milliseconds = milliseconds_down(grpc_left);
        constexpr std::uint64_t eight_digits = 99'999'999;
        grpc_timeout_ = milliseconds <= eight_digits ? Digits(milliseconds).followed_by("m")
                                                     : Digits(milliseconds / 1000).followed_by("S");
        replace(fields, Token::grpc_timeout, grpc_timeout_.view());
    }
}

Composer::Answer Composer::empty(unsigned status) {
    head_.clear();
    head_.status = status;
    head_.reason = http::reason_phrase(status);
    return {head_, {}};
}

Composer::Answer Composer::refusal(const Refused& refused, std::string_view detail, bool grpc) {
    const Wording wording = wording_of(refused);
    if (refused.shortage) detail = wording_of(*refused.shortage);
    http::Fields& fields = empty(wording.status).head.fields;
    fields.add(Token::content_type, grpc ? grpc::content_type : "application/problem+json");
    fields.add(Token::stopbank_refusal, name(refused.reason));
    fields.add({"Proxy-Status", wording.proxy_status});
    if (wording.status >= 500 || wording.status == 429) fields.add(Token::stopbank_retry, "no");
    if (grpc) return grpc_refusal(refused, detail.empty() ? wording.detail : detail, wording.status);
    fields.add(Token::cache_control, "no-store");
    if (worth_waiting(wording.status)) {
        seconds_ = Digits(std::max<std::uint64_t>(seconds_up(refused.retry_after), 1));
        fields.add(Token::retry_after, seconds_.view());
    }

    body_.assign(R"({"title":")")
        .append(head_.reason)
        .append(R"(","status":)")
        .append(Digits(wording.status).view());
    body_.append(R"(,"reason":")").append(name(refused.reason)).append(R"(","detail":)");
    if (detail.empty()) {
        body_.append("\"").append(wording.detail).append("\"");
    } else {
        append_quoted(body_, detail);
    }
    return {head_, body_.append("}\n")};
}

// The trailers-only form: a single block of fields, and no body.
Composer::Answer Composer::grpc_refusal(const Refused& refused, std::string_view detail, unsigned status) {
    head_.status = 200;
    head_.reason = http::reason_phrase(head_.status);
    head_.fields.add(Token::grpc_status, grpc::code_for(refused, status));
    body_ = grpc::encoded_message(body_.assign(name(refused.reason)).append(": ").append(detail));
    head_.fields.add({"grpc-message", body_});
    // A negative delay forbids a retry.
    if (worth_waiting(status)) {
        head_.fields.add(
            {grpc::pushback, (milliseconds_ = Digits(milliseconds_down(refused.retry_after))).view()});
    } else if (refused.reason == Refusal::outcome_unknown) {
        head_.fields.add({grpc::pushback, "-1"});
    }
    return {head_, {}};
}

// A caller that named no port came by the usual one, whatever this process listens on behind it.
Composer::Answer Composer::redirect_to_https(const http::Head& request, std::uint16_t port) {
    constexpr std::uint16_t usual_port = 443;
    const std::string_view host = http::host_of(request.authority);
    target_.assign("https://").append(host);
    const bool named_port = request.authority.find(':', host.size()) != std::string_view::npos;
    if (named_port && port != 0 && port != usual_port) target_.append(":").append(Digits(port).view());
    const Answer answer = empty(308);
    head_.fields.add({"Location", target_.append(request.target == "*" ? "/" : request.target)});
    return answer;
}

Composer::Answer Composer::kept(const KeptReply& reply) {
    head_ = *reply.head;
    return {head_, reply.body};
}

Composer::Answer Composer::cached_fallback(const KeptReply& reply, Duration age) {
    const Answer answer = kept(reply);
    replace(head_.fields, Token::age, (seconds_ = Digits(static_cast<std::uint64_t>(age / 1s))).view());
    mark_fallback(Fallback::cache);
    return answer;
}

Composer::Answer Composer::static_fallback(const config::StaticFallback& fallback) {
    http::Fields& fields = empty(fallback.status).head.fields;
    for (const config::Header& header : fallback.headers) fields.add(header.name, header.value);
    mark_fallback(Fallback::fixed);
    return {head_, fallback.body};
}

void Composer::mark_fallback(Fallback kind) {
    replace(head_.fields, Token::stopbank_fallback, fallback_names[std::to_underlying(kind)]);
}

void Composer::dress(http::Head& reply, const ServedRoute& route, const std::optional<Quota>& quota) {
    if (quota) {
        quota_policy_.clear();
        quota_state_.clear();
        fmt::format_to(std::back_inserter(quota_policy_), FMT_COMPILE(R"("stopbank";q={};w={})"),
                       quota->limit, std::max<std::uint64_t>(seconds_up(quota->window), 1));
        fmt::format_to(std::back_inserter(quota_state_), FMT_COMPILE(R"("stopbank";r={};t={})"),
                       quota->remaining, seconds_up(quota->reset));
        reply.fields.add({"RateLimit-Policy", quota_policy_});
        reply.fields.add({"RateLimit", quota_state_});
    }
    if (route.reshapes) apply(route.config->response_headers, reply);
    // Last, so that no edit lets a degraded answer or a refusal settle in a cache further out.
    if (reply.fields.has(Token::stopbank_fallback) ||
        (route.reshapes && reply.fields.has(Token::stopbank_refusal))) {
        replace(reply.fields, Token::cache_control, "no-store");
    }
}

}  // namespace stopbank::gateway
