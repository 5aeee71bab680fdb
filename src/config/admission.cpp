// Who may send how much: tenants, budgets, concurrency, rates and queues.

#include "config/addresses.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"
#include "net/spelling.hpp"

namespace stopbank::config {
namespace {

constexpr parse::Number tenant_weight{0.001, 1'000'000};

RateLimitSettings read_rate_limit(const Value& value) {
    using Per = RateLimitSettings::Per;
    RateLimitSettings limit;
    parse::Rate rate{limit.count, limit.period};
    if (value.is_mapping()) {
        const Mapping mapping(value);
        mapping.require("rate", rate, parse::rate, "100/s");
        mapping.read("burst", limit.burst, parse::count);
        mapping.read(
            "per", limit.per,
            parse::one_of<Per>({{"route", Per::route}, {"tenant", Per::tenant}, {"address", Per::address}}));
        mapping.read("wait", limit.wait, parse::boolean);
        limit.scope = read_scope(mapping);
    } else {
        value.read(rate, parse::rate);
    }
    limit.count = rate.count;
    limit.period = rate.period;
    return limit;
}

}  // namespace

void read_tenant(const Value& value, Config& config) {
    const Mapping tenant(value);
    tenant.read("header", config.tenant_header, parse::token);
    const auto weights = tenant.get("weights");
    if (!weights) return;
    for (const Value& entry : weights->named()) {
        const auto name = tenant.has("header") ? entry.key() : net::canonical_address(entry.key());
        if (!name) {
            entry.key_fault("without a header, tenants are IP addresses; add one, as in header: X-Tenant",
                            tenant.paths({"header"}));
        }
        entry.read(config.tenant_weights[name.value_or("")], tenant_weight);
    }
}

BudgetSettings read_budget(const Value& value) {
    const Mapping mapping(value);
    BudgetSettings budget{value.key()};
    if (const auto concurrency = mapping.get("concurrency")) {
        const Mapping limit(*concurrency);
        budget.max_concurrency = read_max_concurrency(limit, budget.concurrency_scope);
        if (!budget.max_concurrency) limit.conflict({"max"}, "limits nothing; add a max, as in max: 100");
    }
    budget.rate_limits = read_rate_limits(mapping);
    if (!mapping.has("concurrency") && budget.rate_limits.empty()) {
        mapping.conflict({"concurrency", "rate_limit"}, "limits nothing; add a concurrency or a rate_limit");
    }
    return budget;
}

std::vector<std::string> read_budget_names(const Mapping& owner, const Declared& declared) {
    std::vector<std::string> names;
    if (const auto list = owner.get("budgets")) {
        for (const Value& item : list->items()) {
            if (const auto name = declared.budgets.named_by(item)) add_once(names, *name);
        }
    }
    return names;
}

std::optional<std::uint32_t> read_max_concurrency(const Mapping& concurrency, Scope& scope) {
    std::optional<std::uint32_t> max;
    concurrency.read("max", max, parse::count);
    scope = read_scope(concurrency);
    if (scope == Scope::fleet && !max)
        concurrency.conflict({"scope", "max"}, "a fleet shares a fixed limit; add a max, as in max: 100");
    return max;
}

std::vector<RateLimitSettings> read_rate_limits(const Mapping& owner) {
    std::vector<RateLimitSettings> limits;
    if (const auto list = owner.get("rate_limit")) {
        for (const Value& item : list->items()) limits.push_back(read_rate_limit(item));
    }
    return limits;
}

QueueSettings read_queue(const Value& value) {
    const Mapping mapping(value);
    QueueSettings queue;
    mapping.read("max_requests", queue.max_requests, parse::count_or_zero);
    mapping.read("max_bytes", queue.max_bytes, parse::Size{});
    mapping.read("max_wait", queue.max_wait, parse::duration);
    return queue;
}

}  // namespace stopbank::config
