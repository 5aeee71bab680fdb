#pragma once

// Whose a reply is, and whether it may be kept as a fallback.

#include <cstdint>
#include <optional>
#include <string>

#include "config/config.hpp"
#include "http/message.hpp"

namespace stopbank::gateway {

// Alike for every spelling of one host and path, whatever the query. A write drops all that shares it.
std::uint64_t resource_of(const http::Head& request);

// The exact URL and its owner. Absent when the request does not say whose it is.
std::optional<std::string> owned_url(const http::Head& request, const config::CachedFallback& settings,
                                     std::string_view tenant_header);

// What the request holds in the fields that the reply varies by.
std::string variant_of(const http::Head& request, const http::Head& reply);

struct CacheVerdict {
    enum class Action : std::uint8_t {
        keep,
        ignore,
        drop,  // the reply shows that the copies are no longer the last word, or no longer this owner's to
               // see
    };
    Action action = Action::ignore;
    Duration age{};                          // that the reply had on arrival
    Duration usable_for = longest_duration;  // as far as the reply itself allows
};

CacheVerdict judge_reply(const http::Head& request, const http::Head& reply,
                         const config::CachedFallback& settings);

}  // namespace stopbank::gateway
