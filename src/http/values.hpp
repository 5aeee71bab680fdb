#pragma once

// Reading and writing the values of particular fields.

#include <ctime>
#include <optional>
#include <string_view>

#include "http/message.hpp"
#include "stopbank/time.hpp"

namespace stopbank::http {

// Valid until the thread's next call.
std::string_view date_text(std::time_t time);
// Any of the three forms that HTTP has used.
std::optional<std::time_t> parse_date(std::string_view text);

// Seconds or a date. A past date is no wait, and junk is no value.
std::optional<Duration> parse_retry_after(std::string_view text, std::time_t now);

// The least of the timeouts that the caller states. Those that make no sense are ignored.
std::optional<Duration> stated_timeout(const Fields& fields);
std::optional<Duration> parse_grpc_timeout(std::string_view text);

// `count` units, or the longest duration if that is less.
Duration saturated(std::uint64_t count, Duration unit);

// Without its port and any final dot.
std::string_view host_of(std::string_view authority);

std::string_view reason_phrase(unsigned status);

// How many more intermediaries may pass the request on, for the methods that heed such a count.
std::optional<std::uint64_t> forwards_left(const Head& request);

}  // namespace stopbank::http
