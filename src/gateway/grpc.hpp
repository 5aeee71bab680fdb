#pragma once

// gRPC's statuses, to and from HTTP's, so that every policy applies to both and is written once.

#include <optional>
#include <string>

#include "http/message.hpp"
#include "stopbank/call.hpp"

namespace stopbank::gateway::grpc {

inline constexpr std::string_view content_type = "application/grpc";
inline constexpr std::string_view pushback = "grpc-retry-pushback-ms";
inline constexpr std::string_view deadline_exceeded = "4";
inline constexpr std::string_view permission_denied = "7";
inline constexpr std::string_view unauthenticated = "16";

inline bool is_call(const http::Head& request) {
    return request.method == "POST" &&
           request.fields.find(http::Token::content_type).value_or("").starts_with(content_type);
}

// What the `grpc-status` among the fields amounts to. `time_was_up` says that the caller's own timeout had
// all but run out, which makes DEADLINE_EXCEEDED no fault of the server's.
std::optional<Reply> reply_in(const http::Fields& fields, bool time_was_up);

std::string_view code_for(const Refused& refused, unsigned status);
// As `grpc-message` carries it.
std::string encoded_message(std::string_view text);

}  // namespace stopbank::gateway::grpc
