#include "config/paths.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

void read_transport(const Value& value, const Mapping& mapping, Upstream& upstream, Declared& declared) {
    mapping.read("protocol", upstream.http2, parse::one_of<bool>({{"http1", false}, {"http2", true}}));
    mapping.read("max_streams", upstream.max_streams, parse::count);
    const auto* written = std::get_if<StaticSource>(&upstream.discovery.source);
    const auto has_url = [&](bool https) {
        return written != nullptr && std::ranges::any_of(written->endpoints, [&](const auto& one) {
                   return one.url && one.https == https;
               });
    };
    upstream.tls = read_upstream_tls(value, mapping.get("tls"), has_url(true), declared);
    if (upstream.tls && has_url(false)) {
        mapping.conflict({"endpoints", "tls"},
                         "has an http:// URL in an upstream that uses TLS; write https:// for all");
    }
}

std::string grpc_service(std::string_view written) {
    if (parse::switch_word(written) == false) throw BadValue("is off; remove it, and give a path");
    if (trim(written).empty() || parse::switch_word(written)) return {};
    if (!is_word(written, "._-/") || written.size() > 127)
        throw BadValue("is not a service's name; write it as in bank.Accounts");
    return std::string(written);
}

void read_concurrency(const Mapping& upstream, UpstreamSettings& policy) {
    upstream.read("linger", policy.linger, parse::duration);
    const auto value = upstream.get("concurrency");
    if (!value) return;
    const Mapping concurrency(*value);
    policy.max_concurrency = read_max_concurrency(concurrency, policy.concurrency_scope);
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
    mapping.read("path", check.path, parse::request_target);
    mapping.read("grpc", check.grpc, grpc_service);
    if (mapping.has("path") == mapping.has("grpc")) {
        mapping.conflict({"grpc", "path"},
                         "needs one thing to ask for; give either path: /healthz or grpc: true");
    }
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
    read_transport(value, mapping, upstream, declared);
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
    if (upstream.health_check && upstream.health_check->grpc && !upstream.http2) {
        mapping.conflict({"health_check", "protocol"},
                         "asks by gRPC, which needs protocol: http2 on the upstream");
    }
    return upstream;
}

}  // namespace stopbank::config
