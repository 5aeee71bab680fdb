// Files that are refused, and what is said about them.

#include <algorithm>

#include <gtest/gtest.h>

#include "scratch.hpp"

namespace stopbank::config {
namespace {

struct Case {
    std::string file;
    std::string start;  // the position and the key
    std::string says;
};

// One mistake is one line.
void expect_one_fault(std::initializer_list<Case> cases) {
    for (const auto& [file, start, says] : cases) {
        const std::string report = faults_of(file);
        EXPECT_TRUE(report.starts_with(start) && report.contains(says) && !report.contains('\n'))
            << "wanted " << start << " ... " << says << "\ngot " << report << "\nfrom\n"
            << file.substr(0, 500);
    }
}

std::string with_path(const std::string& path) {
    return replaced(minimal, "/api/v1", path);
}

std::string repeated(const std::string& part, int times) {
    std::string text;
    for (int i = 0; i < times; ++i) text += part;
    return text;
}

TEST(Faults, OfFleets) {
    const std::string store = "store: postgres://db/stopbank\n";
    const std::string fleet = "\n" + store + "fleet: {name: edge}";
    expect_one_fault({
        {on_upstream("concurrency: {max: 5, scope: fleet}"), "5:34:", "needs a fleet and a PostgreSQL store"},
        {on_route("rate_limit: {rate: 1/s, scope: fleet}"), "8:36:", "needs a fleet and a PostgreSQL store"},
        {on_upstream("concurrency: {scope: fleet}") + fleet, "5:", "add a max"},
        {minimal + "fleet: {name: edge}", "8:1:", "PostgreSQL"},
        {minimal + "store: stopbank.db\nfleet: {name: edge}", "9:1:", "PostgreSQL"},
        {minimal + store + "fleet: {name: edge, lease: 100ms}", "9:", "500ms or more"},
        {minimal + store + "fleet: {name: edge, forget_after: 1s}", "9:", "shorter than the lease"},
    });
}

TEST(Faults, ComeTogetherInFileOrder) {
    EXPECT_EQ(
        faults_of(replaced(on_route("deadline: 5"), "upstream: accounts", "upstream: acounts") +
                  "wrokers: 2"),
        "7:15: routes[0].upstream: \"acounts\" is not a declared upstream; did you mean \"accounts\"?\n"
        "8:15: routes[0].deadline: \"5\" is ambiguous without a unit; add ms, s, m or h, as in 250ms or 2s\n"
        "9:1: wrokers: unknown key; did you mean \"workers\"?");
}

TEST(Faults, AreCapped) {
    const std::string report = faults_of(minimal + repeated("  - 1\n", 500));
    EXPECT_EQ(std::ranges::count(report, '\n'), 20);
    EXPECT_TRUE(report.starts_with("8:5: routes[1]: "));
    EXPECT_TRUE(report.ends_with("and 480 more"));
}

TEST(Faults, Keys) {
    expect_one_fault({
        {on_route("timeout: 1s"), "8:5: routes[0].timeout:", "did you mean \"deadline\"?"},
        {on_route("Deadline: 1s"), "8:5:", "did you mean \"deadline\"?"},
        {on_route("connect_timeout: 1s"), "8:5:", "belongs under upstreams.NAME"},
        {on_route("attempts: 2"), "8:5:", "belongs under routes[].jobs or routes[].retry"},
        {on_upstream("attempts: 2"), "5:5:", "belongs under upstreams.NAME.retry"},
        {on_route("workers: 2"), "8:5:", "belongs at the top level"},
        {on_route("retry: {colour: red}"), "8:13:", "the keys here are attempts, base,"},
        {on_route("fallback: {static: {body: Sorry, try later}}"), "8:38:", "in quotes"},
        {on_route("response_headers: {set: {Vary: Origin, Accept}}"), "8:44:", "holds a comma"},
        {on_route("retry: {attempts:3}"), "8:13: routes[0].retry.attempts:", "a colon and a space"},
        {on_route("upstream: accounts"), "8:5: routes[0].upstream:", "repeats the key on line 7"},
        {on_route("deadline:"), "8:5: routes[0].deadline:", "has no value"},
        {on_route("deadline: [1s]"), "8:5:", "a single value, not a list"},
        {on_route("concurrency: 5"), "8:18:", "expected a mapping"},
        {minimal + "  - path: /b", "8:5: routes[1]:", "\"upstream\" is missing"},
        {with_source("linger: 1s"), "3:3: upstreams.accounts:", "has no endpoints"},
        {with_source("endpoints: []"), "4:5:", "is empty"},
    });
}

TEST(Faults, DoNotCascade) {
    const std::string flagged = on_route("when_flag: {down: refuse}");
    expect_one_fault({
        {replaced(minimal, "upstreams", "upstraems"), "2:1:", "did you mean \"upstreams\"?"},
        {replaced(minimal, "  accounts:", "  - accounts:\n  "), "2:1:", "no dash"},
        {"listen: :80\nroutes: {path: /, upstream: a}", "1:1:", "\"upstreams\" is missing"},
        {replaced(minimal, "endpoints", "endpoint"), "4:5:", "did you mean \"endpoints\"?"},
        {replaced(minimal, "    upstream:", "upstream:"), "7:1:", "belongs under routes[]"},
        {with_source("endpoints: [nope]"), "4:17:", "has no port"},
        {flagged + "flag: {down: false}", "9:1:", "did you mean \"flags\"?"},
        {flagged + "flags: [down]", "9:1: flags:", "takes a mapping"},
        {flagged + "flags: {down: maybe}", "9:15:", "neither true nor false"},
        {on_route("deadline: 30\n    reserve: 20s"), "8:15:", "ambiguous"},
        {on_route("deadlin: 30s\n    reserve: 20s"), "8:5:", "unknown key"},
        {on_route("fallback: {cache: {pre: [A]}}"), "8:24:", "did you mean \"per\"?"},
        {on_route("host: a b") + "  - {path: /api/v1, upstream: accounts}", "8:11:", "a space"},
        {on_route("methods: [\"GET,HEAD\", PUT]\n    fallback: {static: {}}"), "8:15:", "not a method"},
        {replaced(on_route("strip_prefix: /api"), "/api/v1", "api"), "6:11:", "start it with \"/\""},
        {on_route("retry: &r {base: 5}") + "  - {path: /b, upstream: accounts, retry: *r}",
         "8:22:", "ambiguous"},
    });
}

TEST(Faults, KeysThatDoNotGoTogether) {
    const std::string flag = "flags: {down: false}";
    expect_one_fault({
        {minimal + "  - {path: /api/%761/, upstream: accounts}",
         "8:6: routes[1].path:", "the route on line 6"},
        {on_route("methods: [GET, PUT]") + "  - {path: /api/v1, upstream: accounts, methods: put}",
         "9:", "line 6"},
        {on_route("host: [a, b]") + "  - {path: /api/v1, upstream: accounts, host: [c, B]}", "9:", "line 6"},
        {on_route("name: x") + "  - {name: x, path: /b, upstream: accounts}", "9:6:", "the same name"},
        {on_route("reserve: 15s"), "8:5: routes[0].reserve:", "the whole deadline"},
        {on_route("strip_prefix: /ap"), "8:19:", "how the route's path starts"},
        {on_route("when_flag: {down: fallback}") + flag, "8:23:", "has no fallback"},
        {on_route("when_flag: {dwon: refuse}") + flag, "8:17:", "did you mean \"down\"?"},
        {on_route("when_flag: {down: {upstream: accounts}}") + flag, "8:34:", "own upstream"},
        {on_route("when_flag: {down: {refuse: x, sample: 1%}}") + flag, "8:35:", "second action"},
        {on_route("budgets: [db]"), "8:15:", "not a declared budget"},
        {on_route("fallback: {static: {}}\n    methods: POST"), "8:5:", "only GET and HEAD"},
        {on_route("fallback: {}"), "8:5:", "is empty"},
        {on_route("fallback: {cache: {max_age: 1m}}"), "8:16:", "per: [Authorization]"},
        {on_route("fallback: {cache: {shared: false}}"), "8:24:", "per: [Authorization]"},
        {on_route("fallback: {cache: {per: [], shared: no}}"), "8:24:", "is empty"},
        {on_route("fallback: {cache: {per: A, shared: true}}"), "8:32:", "keep one"},
        {on_route("fallback: {cache: {per: A, max_reply_bytes: 1GB}}"), "8:32:", "whole cache"},
        {on_route("fallback: {static: {status: 204, body: x}}"), "8:38:", "cannot be sent"},
        {on_upstream("retry: {base: 2s, cap: 1s}"), "5:23:", "shorter than base"},
        {on_upstream("breaker: {window: 5, min_calls: 6}"), "5:26:", "could never open"},
        {on_upstream("breaker: {slow_rate: 5%}"), "5:15:", "add slow_call"},
        {on_upstream("linger: 1s\n    concurrency: {linger: 2s}"), "6:19:", "keep one"},
        {on_upstream("discovery: {srv: a}"), "5:5:", "combined with endpoints"},
        {with_source("discovery: {srv: a, dns: a:1}"), "4:17:", "second source"},
        {with_source("discovery: {refresh: 1s}"), "4:5:", "names no source"},
        {with_source("endpoints: [a:1, A:1]"), "4:22:", "repeats the endpoint"},
        {with_source("endpoints: [localhost:8080]"), "4:17:", "would loop"},
        {minimal + "admin: :9901", "8:8: admin:", "needs a token"},
        {minimal + "admin: {address: \"[::]:9901\"}", "8:9:", "needs a token"},
        {minimal + "admin: {address: :9901, token: \"\"}", "8:32:", "is empty"},
        {minimal + "admin: localhost:8080", "8:8:", "taken by the address on line 1"},
        {minimal + "tenant: {weights: {acme: 2}}", "8:20:", "tenants are IP addresses"},
        {minimal + "budgets: {db: {}}", "8:11:", "limits nothing"},
    });
}

TEST(Faults, Values) {
    expect_one_fault({
        {with_path("/a/../b"), "6:11:", "\"..\""},
        {with_path("/a/%2e"), "6:11:", "\"..\""},
        {with_path("/a//b"), "6:11:", "empty segment"},
        {with_path("/a*"), "6:11:", "whole segment"},
        {with_path("/a/{id}"), "6:11:", "named parameter"},
        {with_path("/a?b"), "6:11:", "query"},
        {with_path("/100%"), "6:11:", "%25"},
        {on_route("host: a.test:80"), "8:11:", "has a port"},
        {on_route("host: [" + repeated("a, ", 1001) + "]"), "8:5:", "at most 1000"},
        {on_route("class: buld"), "8:12:", "did you mean bulk?"},
        {on_route("retry: {on: [200]}"), "8:18:", "400 to 599"},
        {on_route("request_headers: {set: {Content-Length: 1}}"), "8:29:", "the gateway manages it"},
        {on_route("response_headers: {remove: [connection]}"), "8:33:", "the gateway manages it"},
        {on_route("request_headers: {remove: Host}"), "8:31:", "under set"},
        {on_route("request_headers: {set: {a b: 1}}"), "8:29:", "not a valid name"},
        {on_route("request_headers: {set: {A: 1, a: 2}}"), "8:35:", "repeats a header"},
        {on_route(R"(request_headers: {add: {A: "x\r\nB: y"}})"), "8:32:", "line break"},
        {with_source("endpoints: [1.2.3.256:80]"), "4:17:", "bad IPv4"},
        {with_source("endpoints: [a:65536]"), "4:17:", "bad port"},
        {with_source("endpoints: [a:0]"), "4:17:", "port 0"},
        {with_source("endpoints: a:1, b:2"), "4:16:", "as a list"},
        {with_source("endpoints: [http://a/v1]"), "4:17:", "add_prefix"},
        {with_source("discovery: {consul: {service: s, ca_file: none.pem}}"), "4:47:", "not a readable file"},
        {with_source("discovery: {eureka: {app: s, url: e:8761}}"), "4:39:", "not a URL"},
        {replaced(minimal, "127.0.0.1:8080", "8080"), "1:9: listen:", "without a host"},
        {replaced(minimal, "127.0.0.1:8080", "example.com:80"), "1:9:", "listen on an IP address"},
        {minimal + "flags: {a/b: true}", "8:9:", "not a usable name"},
    });
}

TEST(Faults, KeyedWritesAndJobs) {
    const auto stored = [](const std::string& keys) { return on_route(keys) + "store: s.db\n"; };
    expect_one_fault({
        {on_route("jobs: {}"), "8:5:", "needs a store"},
        {stored("idempotency: {required: true}"), "8:5:", "whose keys"},
        {stored("idempotency: {shared: true, per: [A]}"), "8:19:", "keep one of them"},
        {stored("jobs: {expire_after: 1s, start_within: 2s}"), "8:12:", "only to expire"},
        {stored("jobs: {max_backoff: 1s, backoff: 2s}"), "8:12:", "less than backoff"},
    });
}

TEST(Faults, Syntax) {
    std::string bomb = "a0: &a0 [x, x]\n";
    for (int i = 1; i < 30; ++i) {
        bomb += replaced(replaced("aN: &aN [*aM, *aM, *aM]\n", "N", std::to_string(i)), "M",
                         std::to_string(i - 1));
    }
    expect_one_fault({
        {"", "1:1:", "the file is empty"},
        {"# nothing\n---\n", "1:1:", "the file is empty"},
        {",", "1:1:", "not valid YAML"},
        {"- a", "1:1:", "expected a mapping"},
        {minimal + "---\n" + minimal, "8:1:", "a second YAML document"},
        {minimal + "\tdeadline: 1s", "8:1:", "a tab"},
        {minimal + "\u00a0\u00a0deadline: 1s", "8:1:", "plain spaces"},
        {replaced(minimal, "listen: ", "listen:\u00a0"), "1:", "no-break space"},
        {replaced(minimal, "path: ", "path:\u00a0"), "6:", "no-break space"},
        {on_route("deadline:\u00a01s"), "8:", "no-break space"},
        {minimal + "?", "8:1:", "expected a key"},
        {"```yaml\n" + minimal + "```", "1:1:", "Markdown"},
        {minimal + "   deadline: 1s", "8:4:", "check the indentation"},
        {on_route("deadline 1s\n    class: bulk"), "8:5:", "a colon and a space"},
        {on_route("name: \"x\n    deadline: 1s"), "8:11:", "quote is not closed"},
        {on_route("retry: {attempts: 3\n    deadline: 1s"), "8:12:", "\"{\" is not closed"},
        {on_route("name: \"x\"\"y"), "8:", "quote near here is not closed"},
        {on_route("retry: {attempts: ${N}}"), "8:23:", "quote the whole value"},
        {on_route("host: [\"${A}\", ${B}]"), "8:20:", "quote the whole value"},
        {on_route("host: *.a.test"), "8:11:", "quote a value that starts with \"*\""},
        {on_route("host: \"*.[::1]\""), "8:11:", "has no subdomains"},
        {minimal + "admin: [::1]:9901", "8:8:", "quote an IPv6 address"},
        {with_source("endpoints: [[::1]:80]"), "4:17:", "\"[::1]:8080\""},
        {on_route("name: !env X"), "8:11:", "tags"},
        {on_route("name: caf\xe9"), "8:11:", "not UTF-8"},
        {on_route(std::string("name: a\0b", 9)), "8:12:", "control character"},
        {on_route("<<: 5"), "8:5:", "merges only mappings"},
        {"a: &a [*a]", "1:8:", "its own anchor"},
        {bomb, "", "too many values"},
        {repeated("[", 100'000), "1:", "nested too deeply"},
        {repeated("- ", 100'000), "1:", "nested too deeply"},
    });
}

TEST(Faults, FilesThatCannotBeRead) {
    EXPECT_EQ(faults_of_file(scratch() / "absent.yaml"),
              " the file cannot be read: no such file or directory");
    EXPECT_EQ(faults_of_file(scratch()), " the file cannot be read: is a directory");
    EXPECT_EQ(faults_of(minimal + std::string(4U << 20U, '#')),
              " the file is larger than the limit of 4 MiB");
}

}  // namespace
}  // namespace stopbank::config
