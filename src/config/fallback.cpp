// What a route does in place of calling its upstream: fallbacks, and the rules of flags.

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

using Action = FlagRule::Action;

CachedFallback read_cache(const Mapping& mapping) {
    CachedFallback cache;
    mapping.read("max_age", cache.max_age, parse::timeout);
    mapping.read_list("per", cache.per, parse::token, short_list);
    mapping.read("shared", cache.shared, parse::boolean);
    mapping.read("max_bytes", cache.max_bytes, parse::Size{.least = 1});
    mapping.read("max_reply_bytes", cache.max_reply_bytes, parse::Size{.least = 1});

    require_owner(mapping, cache.shared,
                  "does not say whose replies these are; add the headers that identify the caller, as in "
                  "per: [Authorization], or shared: true if everyone may see them");
    if (cache.max_reply_bytes > cache.max_bytes) {
        cache.max_reply_bytes = cache.max_bytes;
        if (mapping.has("max_reply_bytes")) {
            mapping.conflict({"max_reply_bytes", "max_bytes"},
                             "is more than the whole cache holds; lower it, or raise max_bytes");
        }
    }
    return cache;
}

StaticFallback read_static(const Mapping& mapping) {
    StaticFallback reply;
    mapping.read("status", reply.status, parse::Whole{200, 599});
    mapping.read("body", reply.body, parse::text);
    if (const auto headers = mapping.get("headers"))
        reply.headers = read_headers(*headers, Direction::response);
    if (!reply.body.empty() && (reply.status == 204 || reply.status == 205 || reply.status == 304)) {
        mapping.conflict({"body", "status"}, "cannot be sent with this status; remove it, or use status 200");
    }
    return reply;
}

void read_action(const Mapping& mapping, const Declared& declared, const Route& route, FlagRule& rule) {
    int actions = 0;
    const auto action = [&](std::string_view key, Action meaning) {
        auto value = mapping.get(key);
        if (value) rule.action = meaning;
        if (value && ++actions > 1) value->key_fault("is a second action for one flag; keep one of them");
        return value;
    };
    if (const auto message = action("refuse", Action::refuse)) message->read(rule.message, parse::text);
    if (const auto upstream = action("upstream", Action::reroute)) {
        const auto name = declared.upstreams.named_by(*upstream);
        if (name == route.policy.upstream) {
            upstream->fault("is the route's own upstream, so the flag would change nothing; name another");
        }
        rule.upstream = name.value_or("");
    }
    if (const auto share = action("sample", Action::sample))
        share->read(rule.share, parse::Percentage{0, 100});
    if (actions == 0) {
        mapping.conflict({"refuse", "upstream", "sample"},
                         "has no action; add one of refuse, upstream and sample");
    }
}

Action simple_action(std::string_view written) {
    const std::string word = lower(trim(written));
    if (word == "fallback") return Action::fallback;
    if (word == "refuse") return Action::refuse;
    throw BadValue(
        "is not an action; write fallback, refuse, {refuse: MESSAGE}, {upstream: NAME} or {sample: 10%}");
}

}  // namespace

void require_owner(const Mapping& mapping, bool shared, std::string if_neither) {
    if (shared && mapping.has("per")) {
        mapping.conflict({"shared", "per"}, "cannot be combined with per; keep one of them");
    } else if (!shared && !mapping.has("per")) {
        mapping.conflict({"per", "shared"}, std::move(if_neither));
    }
}

void read_fallback(const Mapping& owner, Route& route) {
    const auto value = owner.get("fallback");
    if (!value) return;
    const Mapping mapping(*value);
    if (const auto cache = mapping.get("cache")) route.cached_fallback = read_cache(Mapping(*cache));
    if (const auto reply = mapping.get("static")) route.static_fallback = read_static(Mapping(*reply));
    if (value->is_empty()) mapping.conflict({"cache", "static"}, "is empty; add a cache or a static reply");

    const auto is_read = [](std::string_view method) { return method == "GET" || method == "HEAD"; };
    if (!route.methods.empty() && std::ranges::none_of(route.methods, is_read)) {
        owner.conflict(
            {"fallback", "methods"},
            "would never be used, because only GET and HEAD get one; remove it, or add GET to methods");
    }
}

void read_flag_rules(const Mapping& owner, const Declared& declared, Route& route) {
    const auto rules = owner.get("when_flag");
    if (!rules) return;
    for (const Value& entry : rules->named()) {
        declared.flags.check_key(entry);
        FlagRule rule{entry.key()};
        if (entry.is_mapping()) {
            read_action(Mapping(entry), declared, route, rule);
        } else {
            entry.read(rule.action, simple_action);
        }
        if (rule.action == Action::fallback && !owner.has("fallback")) {
            entry.fault("the route has no fallback to serve; add one, or write refuse",
                        owner.paths({"fallback"}));
        }
        route.when_flag.push_back(std::move(rule));
    }
}

}  // namespace stopbank::config
