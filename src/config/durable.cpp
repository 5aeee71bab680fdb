// What a route keeps in the store: the results of keyed writes, and jobs.

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// A request or a reply is one value in one row, and passes through memory whole.
constexpr std::uint64_t largest_message = std::uint64_t{128} << 20U;

void read_keeping(const Mapping& mapping, Keeping& settings) {
    mapping.read("keep", settings.keep, parse::timeout);
    mapping.read_list("per", settings.per, parse::token, short_list);
    mapping.read("listen_for", settings.listen_for, parse::duration);
    mapping.read("max_reply_bytes", settings.max_reply_bytes, parse::Size{.most = largest_message});
}

Idempotency read_idempotency(const Mapping& mapping) {
    Idempotency settings;
    mapping.read("required", settings.required, parse::boolean);
    mapping.read("shared", settings.shared, parse::boolean);
    read_keeping(mapping, settings);
    require_owner(mapping, settings.shared,
                  "does not say whose keys these are; add the headers that identify the caller, as in "
                  "per: [X-Customer], or shared: true if all callers are one");
    return settings;
}

Jobs read_jobs(const Mapping& mapping) {
    Jobs settings;
    mapping.read("start_within", settings.start_within, parse::timeout);
    mapping.read("expire_after", settings.expire_after, parse::timeout);
    mapping.read("max_bytes", settings.max_bytes, parse::Size{.least = 1});
    mapping.read("attempts", settings.attempts, parse::count);
    mapping.read("backoff", settings.backoff, parse::timeout);
    mapping.read("max_backoff", settings.max_backoff, parse::timeout);
    mapping.read("concurrency", settings.concurrency, parse::Whole{1, 10'000});
    read_keeping(mapping, settings);

    if (settings.start_within > settings.expire_after) {
        settings.expire_after = *settings.start_within;
        if (mapping.has("expire_after")) {
            mapping.conflict({"expire_after", "start_within"},
                             "is less than start_within, so jobs would be accepted only to expire; raise it");
        }
    }
    if (settings.backoff > settings.max_backoff) {
        settings.max_backoff = settings.backoff;
        if (mapping.has("max_backoff"))
            mapping.conflict({"max_backoff", "backoff"}, "is less than backoff; raise it");
    }
    return settings;
}

}  // namespace

void read_durability(const Mapping& owner, const Declared& declared, Route& route) {
    const auto section = [&](std::string_view key) {
        auto value = owner.get(key);
        if (value && !declared.store) {
            value->key_fault(
                "needs a store to keep its records in; add one at the top, as in store: stopbank.db",
                {"store"});
        }
        return value;
    };
    if (const auto value = section("idempotency")) route.idempotency = read_idempotency(Mapping(*value));
    if (const auto value = section("jobs")) route.jobs = read_jobs(Mapping(*value));
    if (route.jobs && route.idempotency && route.jobs->per.empty()) route.jobs->per = route.idempotency->per;
    if ((route.jobs || route.idempotency) && route.max_body_bytes > largest_message) {
        owner.conflict({"max_body", "idempotency", "jobs"},
                       "is more than a stored request may be; use 128MiB or less");
    }
}

}  // namespace stopbank::config
