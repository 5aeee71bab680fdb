#include "gateway/grpc.hpp"

#include <fmt/core.h>

#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::gateway::grpc {
namespace {

// The codes that are the service's business, such as NOT_FOUND, are no failure of the service.
unsigned status_for(std::uint64_t code) {
    switch (code) {
        case 0: return 200;
        case 2:   // UNKNOWN
        case 13:  // INTERNAL
        case 15:  // DATA_LOSS
            return 500;
        case 4: return 504;   // DEADLINE_EXCEEDED
        case 8: return 429;   // RESOURCE_EXHAUSTED
        case 14: return 503;  // UNAVAILABLE
        default: return 400;
    }
}

}  // namespace

std::optional<Reply> reply_in(const http::Fields& fields, bool time_was_up) {
    const auto code = fields.find(http::Token::grpc_status);
    if (!code) return std::nullopt;
    Reply reply{.status = status_for(http::whole_number(*code).value_or(2))};
    if (reply.status == 200) return reply;
    if (reply.status == 504 && time_was_up) reply.status = 400;
    if (const auto delay = fields.find(pushback)) {
        const auto milliseconds = http::whole_number(*delay);
        if (milliseconds) reply.retry_after = http::saturated(*milliseconds, std::chrono::milliseconds(1));
        reply.retry_forbidden = !milliseconds;
    }
    return reply;
}

std::string_view code_for(const Refused& refused, unsigned status) {
    // Clients retry UNAVAILABLE, and this call may have taken effect.
    if (refused.reason == Refusal::outcome_unknown) return refused.timed_out ? deadline_exceeded : "2";
    switch (status) {
        case 400:
        case 422: return "3";   // INVALID_ARGUMENT
        case 404: return "12";  // UNIMPLEMENTED
        case 408:
        case 504: return deadline_exceeded;
        case 409: return "10";  // ABORTED
        case 413:
        case 429:
        case 431: return "8";  // RESOURCE_EXHAUSTED
        default: return "14";  // UNAVAILABLE
    }
}

std::string encoded_message(std::string_view text) {
    std::string encoded;
    for (const unsigned char byte : text) {
        const bool plain = byte >= ' ' && byte <= '~' && byte != '%';
        plain ? encoded += static_cast<char>(byte) : encoded += fmt::format("%{:02X}", byte);
    }
    return encoded;
}

}  // namespace stopbank::gateway::grpc
