#include "gateway/cache_rules.hpp"

#include <algorithm>

#include "gateway/path_readings.hpp"
#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::gateway {
namespace {

using http::Token;

// No field holds a NUL or a line feed, so different lists of parts give different keys.
void add_part(std::string& key, const std::optional<std::string>& part) {
    if (part) key += *part;
    key += part ? '\n' : '\0';
}

Duration seconds_in(std::optional<std::string_view> text) {
    return http::saturated(http::whole_number(text.value_or("")).value_or(0), std::chrono::seconds(1));
}

struct Directives {
    bool no_store = false;
    bool no_cache = false;
    bool is_private = false;
    bool is_public = false;
    bool never_stale = false;
    std::optional<std::string_view> max_age;
    std::optional<std::string_view> shared_max_age;
};

Directives directives_of(const http::Fields& fields) {
    Directives found;
    for (const http::Field& field : fields) {
        if (field.token != Token::cache_control) continue;
        http::for_each_member(field.value, [&](std::string_view name, std::string_view value) {
            const auto is = [&](std::string_view directive) { return http::same_text(name, directive); };
            found.no_store |= is("no-store");
            found.no_cache |= is("no-cache");
            found.is_private |= is("private");
            found.is_public |= is("public");
            found.never_stale |= is("must-revalidate") || is("proxy-revalidate") || is("s-maxage");
            if (is("max-age")) found.max_age = value;
            if (is("s-maxage")) found.shared_max_age = value;
        });
    }
    return found;
}

template <class Visit>
void for_each_varied(const http::Head& reply, Visit visit) {
    // Many servers compress without saying so in Vary.
    if (reply.fields.find("Content-Encoding")) visit("Accept-Encoding");
    for (const http::Field& field : reply.fields) {
        if (field.token == Token::vary)
            http::for_each_member(field.value, [&](auto name, auto) { visit(name); });
    }
}

}  // namespace

std::uint64_t resource_of(const http::Head& request) {
    std::string name(http::host_of(request.authority));
    std::ranges::transform(name, name.begin(), http::lower);
    const std::string path = percent_decoded(request.path());
    for (std::string_view rest = path; !rest.empty();) {
        if (const std::string_view segment = http::take_until(rest, '/'); !segment.empty()) {
            name.append("/").append(segment);
        }
    }
    return std::hash<std::string>()(name);
}

std::optional<std::string> owned_url(const http::Head& request, const config::CachedFallback& settings,
                                     std::string_view tenant_header) {
    std::string key;
    key.append(request.authority).append("\n").append(request.target).append("\n");
    add_part(key, request.fields.combined(tenant_header));
    for (const std::string& name : settings.per) {
        const auto owner = request.fields.combined(name);
        if (!owner || owner->empty()) return std::nullopt;
        add_part(key, owner);
    }
    return key;
}

std::string variant_of(const http::Head& request, const http::Head& reply) {
    std::string variant;
    for_each_varied(reply, [&](std::string_view name) { add_part(variant, request.fields.combined(name)); });
    return variant;
}

CacheVerdict judge_reply(const http::Head& request, const http::Head& reply,
                         const config::CachedFallback& settings) {
    using enum CacheVerdict::Action;
    const Directives directives = directives_of(reply.fields);
    const bool personal = request.fields.has_any(token_set(Token::authorization, Token::cookie));
    if (settings.shared && personal && !directives.is_public) return {ignore};
    const unsigned status = reply.status;
    if (status == 401 || status == 403 || status == 404 || status == 410) return {drop};
    if (request.method != "GET" || (status != 200 && status != 203 && status != 204)) return {ignore};
    if (directives_of(request.fields).no_store || reply.fields.has(Token::stopbank_fallback)) return {ignore};

    bool varies_freely = false;
    for_each_varied(reply, [&](std::string_view name) { varies_freely |= name == "*"; });
    if (directives.no_store || directives.no_cache || reply.fields.has(Token::set_cookie) || varies_freely ||
        (settings.shared && directives.is_private) || reply.content_length > settings.max_reply_bytes) {
        return {drop};
    }
    CacheVerdict verdict{.action = keep, .age = seconds_in(reply.fields.find(Token::age))};
    if (directives.never_stale) {
        verdict.usable_for =
            seconds_in(directives.shared_max_age ? directives.shared_max_age : directives.max_age);
    }
    return verdict;
}

}  // namespace stopbank::gateway
