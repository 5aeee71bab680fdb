#include "gateway/refusal_wording.hpp"

namespace stopbank::gateway {
namespace {

constexpr std::array<std::string_view, shortage_names.size()> shortage_details{
    "the gateway itself is short of CPU", "the gateway itself is short of memory",
    "the gateway itself is short of sockets"};

constexpr std::string_view own_decision = "stopbank; error=proxy_internal_response";
constexpr std::string_view unavailable = "stopbank; error=destination_unavailable";
constexpr std::string_view request_error = "stopbank; error=http_request_error";
constexpr std::string_view response_timeout = "stopbank; error=http_response_timeout";
constexpr std::string_view terminated = "stopbank; error=connection_terminated";

}  // namespace

Wording wording_of(const Refused& refused) {
    const bool timed_out = refused.timed_out;
    switch (refused.reason) {
        case Refusal::overloaded:
            return {503, own_decision, "the service has no room for this request in time"};
        case Refusal::queue_full: return {503, own_decision, "too many requests are waiting for the service"};
        case Refusal::breaker_open:
            return {503, unavailable, "the service is failing and is being left to recover"};
        case Refusal::no_endpoints: return {503, unavailable, "no instance of the service is available"};
        case Refusal::maintenance: return {503, own_decision, "the service is switched off for maintenance"};
        case Refusal::rate_limited: return {429, request_error, "the rate limit is used up"};
        case Refusal::deadline_exceeded: return {504, response_timeout, "the service did not answer in time"};
        case Refusal::upstream_failed:
            return {502, terminated, "the service could not be reached, or broke off"};
        case Refusal::outcome_unknown:
            if (refused.on_record) {
                return {409, request_error,
                        "an earlier request with this key may or may not have taken effect"};
            }
            return {timed_out ? 504U : 502U, timed_out ? response_timeout : terminated,
                    "the request was sent and no answer came, so it may or may not have taken effect"};
        case Refusal::store_unavailable: return {503, own_decision, "the gateway's store is not available"};
        case Refusal::backlog_full: return {503, own_decision, "too many jobs are waiting"};
        case Refusal::key_required: return {400, request_error, "this request needs an Idempotency-Key"};
        case Refusal::key_in_progress:
            return {409, request_error, "a request with this key is still under way"};
        case Refusal::key_reused: return {422, request_error, "this key was used for a different request"};
        case Refusal::reply_not_kept:
            return {409, request_error, "the request with this key was executed, but its reply was not kept"};
        case Refusal::no_route: return {404, "stopbank; error=destination_not_found", "no route matches"};
        case Refusal::bad_request: return {400, request_error, "the request is malformed"};
        case Refusal::request_timeout: return {408, request_error, "the request's body stopped arriving"};
        case Refusal::body_too_large: return {413, request_error, "the body is larger than the route allows"};
        case Refusal::headers_too_large: return {431, request_error, "the head is larger than the limit"};
    }
    return {};
}

std::string_view wording_of(Shortage shortage) {
    return shortage_details[std::to_underlying(shortage)];
}

bool blames_caller(Refusal reason) {
    return wording_of(Refused{reason}).status < 500;
}

}  // namespace stopbank::gateway
