#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace stopbank {

// Why the gateway answered in the upstream's place. One value feeds the status, the counter and the log.
enum class Refusal : std::uint8_t {
    overloaded,
    queue_full,
    breaker_open,
    no_endpoints,
    maintenance,
    rate_limited,
    deadline_exceeded,
    upstream_failed,
    outcome_unknown,
    no_route,
    bad_request,
    request_timeout,
    body_too_large,
    headers_too_large,
    store_unavailable,
    backlog_full,
    key_required,
    key_in_progress,
    key_reused,
    reply_not_kept,
};

inline constexpr auto refusal_names = std::to_array<std::string_view>(
    {"overloaded",   "queue_full",        "breaker_open",    "no_endpoints",      "maintenance",
     "rate_limited", "deadline_exceeded", "upstream_failed", "outcome_unknown",   "no_route",
     "bad_request",  "request_timeout",   "body_too_large",  "headers_too_large", "store_unavailable",
     "backlog_full", "key_required",      "key_in_progress", "key_reused",        "reply_not_kept"});

constexpr std::string_view name(Refusal refusal) {
    return refusal_names[std::to_underlying(refusal)];
}

// What the gateway itself lacked, where that and not the upstream is behind a refusal.
enum class Shortage : std::uint8_t { cpu, memory, sockets };

inline constexpr auto shortage_names = std::to_array<std::string_view>({"cpu", "memory", "sockets"});

constexpr std::string_view name(Shortage shortage) {
    return shortage_names[std::to_underlying(shortage)];
}

constexpr std::string_view in_words(Shortage shortage) {
    return shortage == Shortage::cpu ? "CPU" : name(shortage);
}

}  // namespace stopbank
