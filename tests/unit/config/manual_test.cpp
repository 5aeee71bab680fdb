// The reference page and the loader agree: on the keys, on each default, and that each key does something.

#include <unistd.h>

#include <array>
#include <functional>
#include <regex>
#include <set>

#include <gtest/gtest.h>

#include "config/file.hpp"
#include "config/schema.hpp"
#include "config/text.hpp"
#include "scratch.hpp"

namespace stopbank::config {
namespace {

struct Row {
    std::string place;
    std::string key;
    std::string usual;  // the cell under "Default"

    [[nodiscard]] std::string path() const { return join_path(place, key); }
};

std::vector<std::string> in_backticks(std::string_view cell) {
    const auto parts = split(cell, '`');
    std::vector<std::string> quoted;
    for (std::size_t i = 1; i < parts.size(); i += 2) quoted.emplace_back(parts[i]);
    return quoted;
}

// The heading of a table of keys names their places.
std::vector<Row> rows() {
    const std::string page = read_file(STOPBANK_SOURCE_DIR "/docs/configuration.md", 1);
    std::vector<Row> rows;
    std::vector<std::string> places;
    for (const std::string_view line : split(page, '\n')) {
        const auto cells = split(line, '|');
        if (!line.starts_with('|')) {
            places.clear();
        } else if (line.starts_with("| Top-level key")) {
            places = {""};
        } else if (line.starts_with("| Under ")) {
            places = in_backticks(cells[1]);
        } else if (line.starts_with("| `")) {
            for (const std::string& place : places)
                rows.push_back({place, in_backticks(cells[1]).at(0), std::string(trim(cells[2]))});
        }
    }
    return rows;
}

using Keys = std::map<std::string, std::string>;

// What each place needs to be valid. Every name in the file is NAME.
const std::map<std::string, Keys> needed{
    {"",
     {{"listen", "127.0.0.1:8080"},
      {"store", "postgres://db/db"},
      {"fleet", "{name: edge}"},
      {"flags", "{NAME: false}"},
      {"budgets", "{NAME: {rate_limit: 1/s}}"},
      {"upstreams", "{NAME: {endpoints: a.test:1}, other: {endpoints: b.test:1}}"},
      {"routes", "{path: /a, upstream: NAME}"}}},
    {"listen[]", {{"address", "127.0.0.1:8080"}}},
    {"admin", {{"address", "127.0.0.1:9901"}}},
    {"fleet", {{"name", "edge"}}},
    {"budgets.NAME", {{"concurrency", "{max: 1}"}, {"rate_limit", "1/s"}}},
    {"budgets.NAME.concurrency", {{"max", "1"}}},
    {"budgets.NAME.rate_limit[]", {{"rate", "1/s"}}},
    {"upstreams.NAME", {{"endpoints", "a.test:1"}}},
    {"upstreams.NAME.endpoints[]", {{"address", "a.test:1"}}},
    {"upstreams.NAME.concurrency", {{"max", "1"}}},
    {"upstreams.NAME.health_check", {{"path", "/up"}}},
    {"upstreams.NAME.breaker", {{"slow_call", "1s"}}},
    {"upstreams.NAME.discovery", {{"dns", "a.test:1"}}},
    {"upstreams.NAME.discovery.consul", {{"service", "a"}}},
    {"upstreams.NAME.discovery.eureka", {{"url", "http://a.test"}, {"app", "A"}}},
    {"upstreams.NAME.discovery.kubernetes", {{"service", "a"}}},
    {"routes[]", {{"path", "/a"}, {"upstream", "NAME"}}},
    {"routes[].concurrency", {{"max", "1"}}},
    {"routes[].rate_limit[]", {{"rate", "1/s"}}},
    {"routes[].breaker", {{"slow_call", "1s"}}},
    {"routes[].objective", {{"useful", "99%"}}},
    {"routes[].auth", {{"upstream", "NAME"}, {"path", "/check"}}},
    {"routes[].fallback", {{"cache", "{shared: true}"}, {"static", "{}"}}},
    {"routes[].fallback.cache", {{"per", "A"}}},
    {"routes[].idempotency", {{"per", "A"}}},
    {"routes[].when_flag.NAME", {{"refuse", "closed"}}},
};

// Writing the first takes the second away.
const Keys rivals{{"discovery", "endpoints"}, {"srv", "dns"},         {"consul", "dns"},
                  {"eureka", "dns"},          {"kubernetes", "dns"},  {"grpc", "path"},
                  {"sample", "refuse"},       {"upstream", "refuse"}, {"shared", "per"}};

// A whole file that has the value at the key, or else lacks the key.
std::string file_with(const std::string& place, const std::string& key, const std::string& value) {
    Keys keys = needed.contains(place) ? needed.at(place) : Keys();
    keys[key] = value;
    if (!value.empty() && value != "false" && rivals.contains(key)) keys.erase(rivals.at(key));
    if (value.contains("grpc") && key == "health_check") keys["protocol"] = "http2";
    if (key == "store") keys.erase("fleet");
    if (place == "upstreams") keys["other"] = "{endpoints: b.test:1}";
    std::string text;
    for (const auto& [name, written] : keys) text += written.empty() ? "" : name + ": " + written + ", ";
    text = "{" + text + "}";
    if (place.empty()) return text;
    // One item stands for a list.
    const std::string name = replaced(place.substr(place.rfind('.') + 1), "[]", "");
    return file_with(place.contains(".") ? place.substr(0, place.rfind('.')) : "", name, text);
}

Config with(const Row& row, const std::string& value) {
    return load(file_with(row.place, row.key, value));
}

// Another value of the same kind.
std::string unlike(const std::string& value) {
    static const Keys others{{"true", "false"},       {"false", "true"},   {"process", "fleet"},
                             {"http1", "http2"},      {"auto", "3"},       {"full", "none"},
                             {"interactive", "bulk"}, {"route", "tenant"}, {"off", "on"}};
    std::smatch last_number;
    if (value.starts_with('[')) return "[500]";
    if (others.contains(value)) return others.at(value);
    if (!std::regex_match(value, last_number, std::regex(R"((.*?)(\d+)(\D*))"))) return "";
    return last_number.str(1) + std::to_string(std::stoi(last_number.str(2)) + 1) + last_number.str(3);
}

// A default that the page gives in words, or that is no value of the key.
struct Worded {
    std::string ending;  // of the key's path
    std::string usual;
    std::string sample;
    std::function<bool(const Config&)> holds;  // without the key; absent where that is a fault
};

#define THAT(fact)                                                                                    \
    [](const Config& file) -> bool {                                                                  \
        [[maybe_unused]] const auto& [route, upstream] = std::tie(file.routes[0], file.upstreams[0]); \
        return fact;                                                                                  \
    }

template <class Source>
const Source& source(const Upstream& upstream) {
    return std::get<Source>(upstream.discovery.source);
}

std::string host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

bool inherits(const std::string& setting) {
    return load(on_upstream(setting)).routes == load(on_route(setting)).routes;
}

// The first that fits a row applies.
const std::vector<Worded> worded{
    {"admin", "off", "127.0.0.1:9901", THAT(!file.admin)},
    {"store", "none", "a.db", THAT(file.store.empty())},
    {"access_log", "none", "stdout", THAT(file.access_log.empty())},
    {"trusted_proxies", "none", "unix", THAT(file.trusted_proxies.empty())},
    {"fleet", "none", "{name: edge}", THAT(!file.fleet)},
    {"flags", "none", "{a: true}", THAT(file.flags.empty())},
    {"redirect", "`off`", "https", THAT(!file.listen[0].redirects)},
    {"admin.token", "none", "a", THAT(file.admin->token.empty())},
    {"max_connections", "what the descriptor limit has room for", "1", THAT(!file.limits.max_connections)},
    {"max_memory", "what the system allows", "1GiB", THAT(!file.limits.max_memory)},
    {"buffer_folder", "the folder in `$TMPDIR`, or `/tmp`", "/var",
     THAT(file.limits.buffer_folder == (getenv("TMPDIR") != nullptr ? getenv("TMPDIR") : "/tmp"))},
    {"replica", "the host name", "another", THAT(file.fleet->replica == host_name())},
    {"cold_share", "none", "1", THAT(!file.fleet->cold_share)},
    {"tenant.header", "none", "A", THAT(file.tenant_header.empty())},
    {"weights", "1 each", "{10.0.0.1: 2}", THAT(file.tenant_weights.empty())},
    {"budgets.NAME.concurrency", "none", "{max: 1}", THAT(!file.budgets[0].max_concurrency)},
    {"budgets.NAME.rate_limit", "none", "1/s", THAT(file.budgets[0].rate_limits.empty())},
    {"budgets.NAME.rate_limit[].burst", "one second's worth, and at least 1", "2",
     THAT(!file.budgets[0].rate_limits[0].burst)},

    {"endpoints", "this or `discovery`", "c.test:1"},
    {"discovery", "this or `endpoints`", "{dns: a.test:1}"},
    {"resolvers", "the system's", "10.0.0.1", THAT(upstream.discovery.resolvers.empty())},
    {"NAME.tls", "on for `https://` endpoints", "true",
     THAT(!upstream.tls && load(with_source("endpoints: https://a.test")).upstreams[0].tls)},
    {"server_name", "the endpoint's name, or else its IP address", "a.test",
     THAT(upstream.tls->server_name.empty())},
    {"NAME.concurrency", "adaptive", "{max: 1}",
     THAT(upstream.policy.adaptive && !upstream.policy.max_concurrency)},
    {"upstreams.NAME.concurrency.max", "none", "1", THAT(!upstream.policy.max_concurrency)},
    {"NAME.budgets", "none", "NAME", THAT(upstream.policy.budgets.empty())},
    {"max_wait", "as long as the deadline allows", "1s", THAT(!upstream.policy.queue.max_wait)},
    {"NAME.breaker", "cautious", "{}", THAT(route.policy.breaker == BreakerSettings(CautiousBreaker()))},
    {"unprocessed", "none", "429", THAT(upstream.policy.unprocessed.none())},
    {"health_check", "none", "/up", THAT(!upstream.health_check)},
    {"health_check.path", "this or `grpc`", "/other"},
    {"grpc", "this or `path`", "true"},
    {"health_check.host", "the endpoint's name or address", "a", THAT(upstream.health_check->host.empty())},

    {"dns", "one of five", "b.test:1"},
    {"srv", "one of five", "a.test"},
    {"consul", "one of five", "{service: a}"},
    {"eureka", "one of five", "{url: http://a.test, app: A}"},
    {"kubernetes", "one of five", "{service: a}"},
    {"refresh", "the record's TTL, held between 1 s and 10 s; 5 s for Eureka", "1s",
     THAT(!upstream.discovery.refresh)},
    {"consul.token", "none", "a", THAT(source<ConsulSource>(upstream).token.empty())},
    {"tag", "none", "a", THAT(source<ConsulSource>(upstream).tag.empty())},
    {"datacenter", "the agent's", "a", THAT(source<ConsulSource>(upstream).datacenter.empty())},
    {"consul.ca_file", "the system's", "c.yaml", THAT(source<ConsulSource>(upstream).ca_file.empty())},
    {"eureka.ca_file", "the system's", "c.yaml", THAT(source<EurekaSource>(upstream).ca_file.empty())},
    {"namespace", "the pod's", "a", THAT(source<KubernetesSource>(upstream).namespace_name.empty())},
    {"port", "the only TCP port", "80", THAT(source<KubernetesSource>(upstream).port.empty())},
    {"url", "the cluster's", "http://a.test", THAT(source<KubernetesSource>(upstream).url.empty())},
    {"token_file", "the service account's, unless `url` is set", "c.yaml",
     THAT(source<KubernetesSource>(upstream).token_file.empty())},
    {"ca_file", "the service account's, unless `url` is set", "c.yaml",
     THAT(source<KubernetesSource>(upstream).ca_file.empty())},

    {"host", "any", "a.test", THAT(route.hosts.empty())},
    {"methods", "any", "GET", THAT(route.methods.empty())},
    {"name", "its methods, first host and path", "a",
     THAT(load(on_route("methods: GET\n    host: [a, b]")).routes[0].policy.name == "GET a/api/v1")},
    {"attempt_timeout", "all the time left", "1s", THAT(!route.policy.attempt_timeout)},
    {"[].concurrency", "none", "{max: 1}", THAT(!route.policy.max_concurrency)},
    {"[].concurrency.max", "none; required in a budget", "1", THAT(!route.policy.max_concurrency)},
    {"NAME.concurrency.max", "none; required in a budget", "2"},
    {"[].rate_limit", "none", "1/s", THAT(route.policy.rate_limits.empty())},
    {"burst", "one second's worth, and at least 1", "2", THAT(!route.policy.rate_limits[0].burst)},
    {"[].budgets", "none", "NAME", THAT(route.policy.budgets.empty())},
    {"budgets", "none", "{a: {rate_limit: 1/s}}", THAT(file.budgets.empty())},
    {"retry", "the upstream's", "off", THAT(inherits("retry: {attempts: 7}"))},
    {"breaker", "the upstream's", "off", THAT(inherits("breaker: {probes: 7}"))},
    {"hedge", "the upstream's", "on", THAT(inherits("hedge: on"))},
    {"slow_call", "none", "1s", THAT(!std::get<ThresholdBreaker>(route.policy.breaker).slow_call)},
    {"after", "the route's usual slow tail", "1s", THAT(!route.policy.hedge->after)},
    {"strip_prefix", "none", "true", THAT(route.strip_prefix.empty())},
    {"add_prefix", "none", "/b", THAT(route.add_prefix.empty())},
    {"max_body", "none", "1KB", THAT(!route.max_body_bytes)},
    {"idle_timeout", "that of `limits`", "1s", THAT(!route.idle_timeout)},
    {"auth", "none", "{upstream: NAME, path: /b}", THAT(!route.auth)},
    {"copy_headers", "none", "A", THAT(route.auth->copy_headers.empty())},
    {"_headers", "none", "{remove: A}", THAT(route.request_headers == route.response_headers)},
    {"remove", "none", "A",
     THAT(route.request_headers.remove.empty() && route.response_headers.remove.empty())},
    {"set", "none", "{A: b}", THAT(route.request_headers.set.empty() && route.response_headers.set.empty())},
    {"add", "none", "{A: b}", THAT(route.request_headers.add.empty() && route.response_headers.add.empty())},
    {"fallback", "none", "{static: {}}", THAT(!route.cached_fallback && !route.static_fallback)},
    {"cache", "none", "{shared: true}", THAT(!route.cached_fallback)},
    {"static", "none", "{}", THAT(!route.static_fallback)},
    {"body", "empty", "a", THAT(route.static_fallback->body.empty())},
    {"headers", "none", "{A: b}", THAT(route.static_fallback->headers.empty())},
    {"objective", "none", "{useful: 99%}", THAT(!route.objective)},
    {"within", "the route's `deadline`", "1s", THAT(route.objective->within == route.policy.deadline)},
    {"when_flag", "none", "{NAME: refuse}", THAT(route.when_flag.empty())},
    {"refuse", "one of three", "sorry"},
    {"upstream", "one of three", "other"},
    {"sample", "one of three", "10%"},
    {"idempotency", "none", "{shared: true}", THAT(!route.idempotency)},
    {"per", "this or `shared`", "B"},
    {"jobs", "none", "{}", THAT(!route.jobs)},
    {"per", "that of `idempotency`, or none", "A",
     THAT(route.jobs->per.empty() &&
          !load(on_route("jobs: {}\n    idempotency: {per: A}\nstore: a.db")).routes[0].jobs->per.empty())},
    {"start_within", "none", "1s", THAT(!route.jobs->start_within)},
};

// What is wrong with a row of the page, if anything.
std::string fault_of(const Row& row) {
    const bool optional = faults_of(file_with(row.place, row.key, "")).empty();
    if (row.usual == "required") return optional ? "is not required" : "";
    const auto words = std::ranges::find_if(worded, [&](const Worded& one) {
        return row.path().ends_with(one.ending) && row.usual == one.usual;
    });
    if (words != worded.end() && !words->holds) {
        const bool changes = with(row, words->sample) != load(file_with(row.place, "", ""));
        return changes ? "" : "has no effect";
    }
    if (!optional) return "is required";
    const Config plain = with(row, "");
    if (words != worded.end()) {
        if (!words->holds(plain)) return "has another default";
        return with(row, words->sample) == plain ? "has no effect" : "";
    }
    // It has only keys with defaults of their own.
    if (row.usual.empty()) return with(row, "{}") == plain ? "" : "changes something when empty";
    if (!row.usual.starts_with('`')) return "has a default that this test does not know";
    const std::string value = in_backticks(row.usual).at(0);
    if (with(row, value) != plain) return "has another default";
    return with(row, value == "on" ? "off" : unlike(value)) == plain ? "has no effect" : "";
}

TEST(Manual, ListsExactlyTheKeysThatTheLoaderKnows) {
    std::set<std::string> listed;
    for (const Row& row : rows()) EXPECT_TRUE(listed.insert(row.path()).second) << row.path();
    for (const auto& [place, keys] : schema().places()) {
        for (const std::string& key : keys) {
            EXPECT_EQ(listed.erase(join_path(place, key)), 1U) << "the page lacks " << join_path(place, key);
        }
    }
    EXPECT_EQ(listed, std::set<std::string>()) << "the loader lacks these";
}

TEST(Manual, EachDefaultIsTheLoadersAndAnotherValueChangesSomething) {
    // Certificates go into a context that cannot be compared, so tests/e2e/test_manual.py tries those keys.
    const std::regex certificates(R"(listen\[\]\.tls.*|.*\.tls\.(ca|cert|key))");
    for (const Row& row : rows()) {
        if (std::regex_match(row.path(), certificates)) continue;
        EXPECT_NO_THROW(EXPECT_EQ(fault_of(row), "") << row.path() << ": " << row.usual) << row.path();
    }
}

TEST(Manual, AWrongDefaultIsFound) {
    EXPECT_EQ(fault_of({"routes[]", "deadline", "`16s`"}), "has another default");
    EXPECT_EQ(fault_of({"upstreams.NAME.retry", "jitter", "`none`"}), "has another default");
    EXPECT_EQ(fault_of({"routes[]", "deadline", "required"}), "is not required");
    EXPECT_EQ(fault_of({"routes[]", "path", "`/`"}), "is required");
    EXPECT_EQ(fault_of({"routes[]", "deadline", "none"}), "has a default that this test does not know");
    EXPECT_EQ(fault_of({"routes[]", "jobs", ""}), "changes something when empty");
}

}  // namespace
}  // namespace stopbank::config
