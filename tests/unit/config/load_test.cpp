// Files that load, and the values that come out.

#include <gtest/gtest.h>

#include "scratch.hpp"

namespace stopbank::config {
namespace {

using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

Route route(const std::string& line) {
    return load(on_route(line)).routes.at(0);
}

Discovery discovery(const std::string& line) {
    return load(with_source(line)).upstreams.at(0).discovery;
}

RouteSettings layered(const std::string& upstream_line, const std::string& route_line) {
    return load(on_upstream(upstream_line) + "    " + route_line + "\n").routes.at(0).policy;
}

TEST(Load, AMinimalFileKeepsTheDefaults) {
    const Config config = load(minimal);
    EXPECT_EQ(config.listen.at(0).address, (HostPort{"127.0.0.1", 8080}));
    EXPECT_FALSE(config.admin || config.workers);
    EXPECT_EQ(config.store + config.access_log + config.tenant_header, "");
    EXPECT_TRUE(config.upstreams.at(0).policy.adaptive);
    EXPECT_FALSE(config.upstreams.at(0).policy.health_checked);
    const RouteSettings& policy = config.routes.at(0).policy;
    EXPECT_EQ(policy.name, "/api/v1");
    EXPECT_EQ(policy.deadline, 15s);
    EXPECT_EQ(policy.retry, RetrySettings{});
    EXPECT_EQ(policy.breaker, BreakerSettings{CautiousBreaker{}});
    EXPECT_FALSE(policy.hedge);
}

TEST(Load, TopLevelKeys) {
    const Config config =
        load(replaced(minimal, "127.0.0.1:8080", R"([":0", localhost:0, {address: "[0::1]:81"}])") + R"(
admin: {address: "10.0.0.1:9901", token: s3cret}
workers: 3
store: state/s.db
access_log: /var/log/a.json
limits: {max_connections: 9, max_header_bytes: 2KB, header_timeout: 1s, keep_alive: 2s, idle_timeout: 3s}
drain: {delay: 4s, grace: 0}
tenant: {header: X-Tenant, weights: {acme: 3, tiny: 0.5}}
flags: {a: on, b: false}
budgets:
  database: {concurrency: {max: 100, scope: process}}
  sms: {rate_limit: {rate: 600/m, wait: true}}
)");
    ASSERT_EQ(config.listen.size(), 3U);
    EXPECT_EQ(config.listen[0].address.text(), "0.0.0.0:0");
    EXPECT_EQ(config.listen[1].address.text(), "127.0.0.1:0");
    EXPECT_EQ(config.listen[2].address.text(), "[::1]:81");
    EXPECT_EQ(config.admin->address.text(), "10.0.0.1:9901");
    EXPECT_EQ(config.admin->token, "s3cret");
    EXPECT_EQ(config.workers, 3U);
    EXPECT_EQ(config.store, scratch() / "state/s.db");
    EXPECT_EQ(config.access_log, "/var/log/a.json");
    EXPECT_EQ(config.limits.max_connections, 9U);
    EXPECT_EQ(config.limits.max_header_bytes, 2000U);
    EXPECT_EQ(config.limits.header_timeout, 1s);
    EXPECT_EQ(config.limits.keep_alive, 2s);
    EXPECT_EQ(config.limits.idle_timeout, 3s);
    EXPECT_EQ(config.drain.delay, 4s);
    EXPECT_EQ(config.drain.grace, 0s);
    EXPECT_EQ(config.tenant_header, "X-Tenant");
    EXPECT_EQ(config.tenant_weights, (decltype(config.tenant_weights){{"acme", 3}, {"tiny", 0.5}}));
    EXPECT_EQ(config.flags, (decltype(config.flags){{"a", true}, {"b", false}}));
    EXPECT_EQ(config.budgets.at(0).max_concurrency, 100U);
    EXPECT_EQ(config.budgets.at(1).name, "sms");
    EXPECT_EQ(config.budgets[1].rate_limits.at(0),
              (RateLimitSettings{.count = 600, .period = 1min, .wait = true}));
}

TEST(Load, WordsThatTurnThingsOffAreNotFileNames) {
    const Config config = load(minimal + "admin: off\nstore: \"\"\naccess_log: off\nworkers: auto\nflags:\n");
    EXPECT_FALSE(config.admin || config.workers);
    EXPECT_EQ(config.store + config.access_log, "");
    for (const std::string word : {"stdout", "\"-\"", "true"}) {
        EXPECT_EQ(load(minimal + "access_log: " + word).access_log, "-");
    }
}

TEST(Load, UpstreamKeys) {
    const Upstream upstream = load(on_upstream(R"(protocol: http1
    connect_timeout: 500ms
    keep_alive: 4s
    slow_start: 0s
    concurrency: {max: 100, adaptive: false, scope: process, linger: 2s}
    budgets: [db]
    queue: {max_requests: 0, max_bytes: 1MiB, max_wait: 100ms}
    unprocessed: [429, 503]
    health_check: {path: "/h?deep=1", host: a.test, every: 3s, timeout: 2s, rise: 4, fall: 5})") +
                                   "budgets: {db: {rate_limit: 1/s}}")
                                  .upstreams.at(0);
    EXPECT_EQ(upstream.connect_timeout, 500ms);
    EXPECT_EQ(upstream.keep_alive, 4s);
    EXPECT_EQ(upstream.health_check, (HealthCheck{"/h?deep=1", {}, "a.test", 3s, 2s, 4, 5}));
    const UpstreamSettings& policy = upstream.policy;
    EXPECT_EQ(policy.name, "accounts");
    EXPECT_EQ(policy.slow_start, 0s);
    EXPECT_EQ(policy.max_concurrency, 100U);
    EXPECT_FALSE(policy.adaptive);
    EXPECT_EQ(policy.linger, 2s);
    EXPECT_EQ(policy.budgets, Strings{"db"});
    EXPECT_EQ(policy.queue.max_requests, 0U);
    EXPECT_EQ(policy.queue.max_bytes, 1U << 20U);
    EXPECT_EQ(policy.queue.max_wait, 100ms);
    EXPECT_EQ(policy.unprocessed, status_set({429, 503}));
    EXPECT_TRUE(policy.health_checked);
    EXPECT_EQ(load(on_upstream("linger: 7s")).upstreams.at(0).policy.linger, 7s);
    EXPECT_EQ(load(on_upstream("health_check: /up")).upstreams.at(0).health_check, HealthCheck{"/up"});
}

TEST(Load, EndpointsInEveryForm) {
    const StaticSource expected{
        {{{"a.test", 1}}, {{"::1", 2}}, {{"b.test", 80}, true}, {{"10.0.0.1", 3}, true, 4}}};
    EXPECT_EQ(
        discovery(
            R"(endpoints: [A.test:1, "[::1]:2", http://b.test/, {address: "http://10.0.0.1:3", weight: 4}])"),
        Discovery{expected});
    EXPECT_EQ(discovery("endpoints: a.test:1"), (Discovery{StaticSource{{expected.endpoints[0]}}}));
}

TEST(Load, DiscoverySources) {
    const std::string file = write("ca.pem", "x");
    EXPECT_EQ(discovery("discovery: {dns: a.test:80, refresh: 1s, empty_grace: 2s}\n"
                        "    resolvers: [10.0.0.2, \"[::1]:5353\", \"::2\"]"),
              (Discovery{DnsSource{{"a.test", 80}}, {{"10.0.0.2", 53}, {"::1", 5353}, {"::2", 53}}, 1s, 2s}));
    EXPECT_EQ(discovery("discovery: {srv: _http._tcp.a.test.}"), Discovery{SrvSource{"_http._tcp.a.test."}});
    EXPECT_EQ(discovery("discovery: {consul: {service: s}}"), Discovery{ConsulSource{.service = "s"}});
    EXPECT_EQ(discovery("discovery: {consul: {url: https://c/, service: s, token: t, tag: g, datacenter: d, "
                        "ca_file: ca.pem}}"),
              (Discovery{ConsulSource{"https://c", "s", "t", "g", "d", file}}));
    EXPECT_EQ(
        discovery("discovery: {eureka: {url: \"http://u:p@e:8761/eureka/apps/\", app: A, ca_file: ca.pem}}"),
        (Discovery{EurekaSource{"http://u:p@e:8761/eureka", "A", file}}));
    EXPECT_EQ(discovery("discovery: {kubernetes: {service: s, namespace: n, port: 80, url: https://k, "
                        "token_file: ca.pem, ca_file: ca.pem}}"),
              (Discovery{KubernetesSource{"s", "n", "80", "https://k", file, file}}));
}

TEST(Load, RouteKeys) {
    const Route loaded = route(R"(host: [API.test., "*.b.test"]
    methods: [get, POST, GET]
    deadline: 1s
    reserve: 150ms
    attempt_timeout: 600ms
    class: bulk
    concurrency: {max: 20}
    rate_limit: [{rate: 100/s, burst: 20, per: tenant}, 5/10s]
    idempotent: true
    upstream_deduplicates: yes
    strip_prefix: /api/
    add_prefix: /internal/
    max_body: 1MB
    idle_timeout: 5m
    request_headers: {set: {Host: b.test}, remove: Cookie}
    response_headers: {add: {Vary: [Origin, Accept]}}
    fallback:
      cache: {max_age: 1m, per: [Authorization], max_bytes: 1KiB}
      static: {status: 203, body: "[]", headers: {Content-Type: application/json}})");
    const RouteSettings& policy = loaded.policy;
    EXPECT_EQ(policy.name, "GET,POST api.test/api/v1");
    EXPECT_EQ(loaded.hosts, (Strings{"api.test", "*.b.test"}));
    EXPECT_EQ(loaded.methods, (Strings{"GET", "POST"}));
    EXPECT_EQ(policy.deadline, 1s);
    EXPECT_EQ(policy.reserve, 150ms);
    EXPECT_EQ(policy.attempt_timeout, 600ms);
    EXPECT_EQ(policy.priority, Priority::bulk);
    EXPECT_EQ(policy.max_concurrency, 20U);
    EXPECT_EQ(policy.rate_limits,
              (std::vector<RateLimitSettings>{{100, 1s, 20, RateLimitSettings::Per::tenant}, {5, 10s}}));
    EXPECT_TRUE(policy.idempotent && policy.upstream_deduplicates);
    EXPECT_EQ(loaded.strip_prefix, "/api");
    EXPECT_EQ(loaded.add_prefix, "/internal");
    EXPECT_EQ(loaded.max_body_bytes, 1'000'000U);
    EXPECT_EQ(loaded.idle_timeout, 5min);
    EXPECT_EQ(loaded.request_headers, (HeaderEdits{.remove = {"Cookie"}, .set = {{"Host", "b.test"}}}));
    EXPECT_EQ(loaded.response_headers, (HeaderEdits{.add = {{"Vary", "Origin"}, {"Vary", "Accept"}}}));
    EXPECT_EQ(loaded.cached_fallback, (CachedFallback{1min, {"Authorization"}, false, 1024, 1024}));
    EXPECT_EQ(loaded.static_fallback->status, 203U);
    EXPECT_EQ(loaded.static_fallback->body, "[]");
    EXPECT_EQ(loaded.static_fallback->headers, (std::vector<Header>{{"Content-Type", "application/json"}}));
}

TEST(Load, PathsAndPrefixes) {
    const auto with_path = [](const std::string& path) {
        return load(replaced(on_route("strip_prefix: true"), "/api/v1", path)).routes.at(0);
    };
    EXPECT_EQ(with_path("/").path, "/");
    EXPECT_EQ(with_path("/").strip_prefix, "");
    EXPECT_EQ(with_path("/a/*/").path, "/a/*");
    EXPECT_EQ(with_path("/a/*/").strip_prefix, "/a/*");
    EXPECT_EQ(with_path("/caf\u00e9").path, "/caf%C3%A9");
    EXPECT_EQ(route("strip_prefix: false").strip_prefix, "");
    EXPECT_EQ(route("name: Public API").policy.name, "Public API");
}

TEST(Load, AMoreSpecificRouteMayOverlapAnother) {
    EXPECT_EQ(faults_of(minimal + "  - {path: /api/v1, upstream: accounts, methods: POST}\n"
                                  "  - {path: /api/v1, upstream: accounts, host: a.test}\n"
                                  "  - {path: /api%2Fv1, upstream: accounts}\n"
                                  "  - {path: /api/*, upstream: accounts}\n"),
              "");
}

TEST(Load, FlagRulesKeepTheirOrder) {
    using Action = FlagRule::Action;
    const Config config = load(on_upstream("linger: 1s\n  spare: {endpoints: a:1}") + R"(
    fallback: {cache: {shared: true}}
    when_flag: {e: fallback, d: refuse, c: {refuse: Back at noon}, b: {upstream: spare}, a: {sample: 10%}}
flags: {a: no, b: no, c: no, d: no, e: no})");
    const auto& rules = config.routes.at(0).when_flag;
    std::vector<std::pair<std::string, Action>> actions;
    for (const FlagRule& rule : rules) actions.emplace_back(rule.flag, rule.action);
    ASSERT_EQ(actions, (decltype(actions){{"e", Action::fallback},
                                          {"d", Action::refuse},
                                          {"c", Action::refuse},
                                          {"b", Action::reroute},
                                          {"a", Action::sample}}));
    EXPECT_EQ(rules[2].message, "Back at noon");
    EXPECT_EQ(rules[3].upstream, "spare");
    EXPECT_DOUBLE_EQ(rules[4].share, 0.1);
}

TEST(Layering, ARouteReplacesOnlyTheRetryKeysThatItNames) {
    const std::string upstream =
        "retry: {attempts: 5, base: 100ms, cap: 2s, jitter: 50%, budget: 25%, min_per_second: 1, on: [reset, "
        "409]}";
    RetrySettings expected{5, 100ms, 2s, 0.5, 0.25, 1, {false, true, false, status_set({409})}};
    EXPECT_EQ(layered(upstream, "").retry, expected);
    expected.attempts = 2;
    expected.jitter.reset();
    expected.on = {true, false, true, server_errors()};
    EXPECT_EQ(layered(upstream, "retry: {attempts: 2, jitter: full, on: [connect, timeout, 5xx]}").retry,
              expected);
    EXPECT_EQ(layered(upstream, "retry: off").retry.attempts, 1U);
    EXPECT_EQ(layered("retry: off", "").retry.attempts, 1U);
    EXPECT_EQ(layered("retry: off", "retry: {base: 5ms}").retry.attempts, 3U);
    EXPECT_EQ(layered("retry: {base: 2s}", "").retry.cap, 2s);
    EXPECT_EQ(layered("retry: {cap: 5ms}", "").retry.base, 5ms);
}

TEST(Layering, Breaker) {
    const auto breaker = [](const std::string& upstream, const std::string& own) {
        return layered("breaker: " + upstream, own.empty() ? "" : "breaker: " + own).breaker;
    };
    const auto min_calls = [&](const std::string& upstream, const std::string& own) {
        return std::get<ThresholdBreaker>(breaker(upstream, own)).min_calls;
    };
    EXPECT_EQ(breaker("{window: 10s, min_calls: 5, failure_rate: 25%, slow_call: 1s, probes: 2}",
                      "{slow_rate: 75%, open_for: 4s, on: [503]}"),
              (BreakerSettings{ThresholdBreaker{
                  Duration(10s), 5, 0.25, 1s, 0.75, 4s, 2, {false, false, false, status_set({503})}}}));
    EXPECT_EQ(breaker("{}", "off"), BreakerSettings{NoBreaker{}});
    EXPECT_EQ(breaker("off", "on"), BreakerSettings{CautiousBreaker{}});
    EXPECT_EQ(breaker("off", "{}"), BreakerSettings{ThresholdBreaker{}});
    EXPECT_EQ(min_calls("{window: 10}", ""), 10U);
    EXPECT_EQ(min_calls("{window: 10}", "{window: 50}"), 20U);
    EXPECT_EQ(min_calls("{min_calls: 50}", "{window: 30}"), 30U);
}

TEST(Layering, Hedge) {
    EXPECT_FALSE(layered("hedge: true", "").hedge.value().after);
    EXPECT_EQ(layered("hedge: {after: 50ms}", "hedge: on").hedge.value().after, 50ms);
    EXPECT_FALSE(layered("hedge: {after: 50ms}", "hedge: off").hedge);
}

TEST(Load, ThousandsOfRoutesAndEndpoints) {
    std::string text = "listen: :8080\nupstreams:\n  big:\n    endpoints:\n";
    for (int i = 1; i <= 5000; ++i) text += "      - 10.0.0.1:" + std::to_string(i) + "\n";
    text += "routes:\n";
    for (int i = 1; i <= 2000; ++i) text += "  - {path: /r" + std::to_string(i) + ", upstream: big}\n";
    const Config config = load(text);
    EXPECT_EQ(std::get<StaticSource>(config.upstreams.at(0).discovery.source).endpoints.size(), 5000U);
    EXPECT_EQ(config.routes.at(1999).path, "/r2000");
}

TEST(Options, StandInForAFile) {
    const Config config = from_options({{":0"}, {"a.test:1", "http://b.test"}, "1.5s", "localhost:0", "2"});
    EXPECT_EQ(config.listen.at(0).address.text(), "0.0.0.0:0");
    EXPECT_EQ(config.upstreams.at(0).discovery,
              (Discovery{StaticSource{{{{"a.test", 1}}, {{"b.test", 80}, true}}}}));
    EXPECT_EQ(config.routes.at(0).path, "/");
    EXPECT_EQ(config.routes[0].policy.upstream, config.upstreams[0].policy.name);
    EXPECT_EQ(config.routes[0].policy.deadline, 1500ms);
    EXPECT_EQ(config.admin->address.text(), "127.0.0.1:0");
    EXPECT_EQ(config.workers, 2U);
}

TEST(Options, EveryFaultNamesItsOption) {
    const auto named = [](const Options& options) {
        std::string names;
        try {
            from_options(options);
        } catch (const Invalid& invalid) {
            std::istringstream lines(invalid.what());
            for (std::string line; std::getline(lines, line);) names += line.substr(0, line.find(':') + 1);
        }
        return names;
    };
    EXPECT_EQ(named({}), "--listen:--upstream:");
    EXPECT_EQ(named({{"8080"}, {"a"}, "5", ":9901", "0"}),
              "--listen:--upstream:--deadline:--admin:--workers:");
    EXPECT_EQ(named({{":80"}, {"localhost:80", "a:1", "a:1"}, {}, "127.0.0.1:80"}),
              "--upstream:--upstream:--admin:");
}

}  // namespace
}  // namespace stopbank::config
