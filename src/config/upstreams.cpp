#include "config/paths.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

void read_protocol(const Mapping& upstream) {
    if (const auto protocol = upstream.get("protocol")) {
        protocol->as([](std::string_view text) {
            if (parse::index_of(text, {"http1", "http2"}) == 0) return true;
            throw BadValue("is not supported by this version; write http1");
        });
    }
}

void read_concurrency(const Mapping& upstream, UpstreamSettings& policy) {
    upstream.read("linger", policy.linger, parse::duration);
    const auto value = upstream.get("concurrency");
    if (!value) return;
    const Mapping concurrency(*value);
    policy.max_concurrency = read_max_concurrency(concurrency);
    concurrency.read("adaptive", policy.adaptive, parse::boolean);
    concurrency.read("linger", policy.linger, parse::duration);
    if (upstream.has("linger") && concurrency.has("linger")) {
        concurrency.conflict({"linger"}, "is also given on the upstream itself; keep one of them");
    }
}

HealthCheck read_health_check(const Value& value) {
    HealthCheck check;
    if (!value.is_mapping()) {
        value.read(check.path, parse::request_target);
        return check;
    }
    const Mapping mapping(value);
    mapping.require("path", check.path, parse::request_target, "/healthz");
    mapping.read("host", check.host, parse::host_header);
    mapping.read("every", check.every, parse::timeout);
    mapping.read("timeout", check.timeout, parse::timeout);
    mapping.read("rise", check.rise, parse::count);
    mapping.read("fall", check.fall, parse::count);
    return check;
}

}  // namespace

Upstream read_upstream(const Value& value, const std::vector<Listener>& listeners, Declared& declared) {
    const Mapping mapping(value);
    Upstream upstream;
    UpstreamSettings& policy = upstream.policy;
    policy.name = value.key();
    upstream.discovery = read_discovery(mapping, listeners);
    read_protocol(mapping);
    mapping.read("connect_timeout", upstream.connect_timeout, parse::timeout);
    mapping.read("keep_alive", upstream.keep_alive, parse::duration);
    read_concurrency(mapping, policy);
    mapping.read("slow_start", policy.slow_start, parse::duration);
    policy.budgets = read_budget_names(mapping, declared);
    if (const auto queue = mapping.get("queue")) policy.queue = read_queue(*queue);
    if (const auto statuses = mapping.get("unprocessed")) policy.unprocessed = read_statuses(*statuses);
    if (const auto check = mapping.get("health_check")) upstream.health_check = read_health_check(*check);
    policy.health_checked = upstream.health_check.has_value();
    declared.resilience[policy.name].overlay(mapping);
    mapping.unsupported("tls");
    return upstream;
}

}  // namespace stopbank::config
