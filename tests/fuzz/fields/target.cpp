// What the gateway reads in a head. The input is a target on its first line, and then fields. Those go
// through the HTTP/1 parser, so that they hold only what a peer can send, and serve for both a request and
// its reply.

#include <boost/json/parse.hpp>

#include "config/text.hpp"
#include "fuzzing.hpp"
#include "gateway/cache_rules.hpp"
#include "gateway/grpc.hpp"
#include "gateway/json_text.hpp"
#include "gateway/path_readings.hpp"
#include "gateway/provenance.hpp"
#include "http/http1_parser.hpp"
#include "http/values.hpp"
#include "jobs/submission.hpp"
#include "paths.hpp"
#include "writes/stored.hpp"

namespace stopbank::fuzzing {
namespace {

using http::Head;

Head with(Head head, std::string_view name, std::string_view value) {
    head.fields.add(name, value);
    return head;
}

bool mentions(const Head& head, std::string_view name, std::string_view word) {
    return config::lower(head.fields.combined(name).value_or("")).contains(word);
}

bool in_range(std::optional<Duration> duration) {
    return !duration || (*duration >= Duration::zero() && *duration <= longest_duration);
}

void check_times(std::string_view value) {
    constexpr std::time_t now = 1'800'000'000;
    require(in_range(http::parse_retry_after(value, now)), "Retry-After is within range", value);
    if (const auto date = http::parse_date(value)) {
        require(http::parse_date(http::date_text(*date)) == date || *date > 250'000'000'000 || *date < 0,
                "a date is read as it is written", value);
    }
    if (const auto timeout = http::parse_grpc_timeout(value)) {
        constexpr std::array nanoseconds = {3.6e12L, 6e10L, 1e9L, 1e6L, 1e3L, 1.0L};
        long double count = 0;
        for (const char digit : value.substr(0, value.size() - 1)) count = count * 10 + (digit - '0');
        const long double exact = count * nanoseconds.at(std::string_view("HMSmun").find(value.back()));
        require(timeout->count() == std::min<long double>(exact, longest_duration.count()),
                "grpc-timeout is exact, or else the longest duration", value);
    }
}

void check_deadline(const Head& head) {
    std::optional<Duration> least;
    for (const http::Field& field : head.fields) {
        const auto own = http::stated_timeout(with({}, field.name, field.value).fields);
        if (own) least = std::min(*own, least.value_or(*own));
    }
    require(in_range(least) && http::stated_timeout(head.fields) == least, "the least stated timeout wins");
    const auto status = gateway::grpc::reply_in(head.fields, false);
    require(!status || in_range(status->retry_after), "gRPC's pushback is within range");
}

void check_provenance(const Head& head) {
    static const std::array proxies = {*net::Network::parse("127.0.0.0/9"), *net::Network::parse("::1")};
    const auto client = [](const std::string& peer, const Head& request) {
        return gateway::provenance_of({.address = peer}, request, proxies).client;
    };
    require(client("127.128.0.1", head) == "127.128.0.1", "only a trusted proxy is believed");
    require(client("::1", with(head, "X-Forwarded-For", "127.128.0.1, 127.0.0.1")) == "127.128.0.1",
            "nothing to the left of an untrusted hop is believed");
    const std::string found = client("::1", head);
    const auto host = net::Network::of_host(found);
    require(host && host->address() == found, "a client has one spelling", found);
}

void check_cache_rules(const Head& request) {
    const Head reply{.status = 200, .fields = request.fields};
    const config::CachedFallback owned{.per = {"Authorization"}};
    const auto keeps = [](const Head& asked, const Head& given, const config::CachedFallback& settings) {
        const gateway::CacheVerdict verdict = gateway::judge_reply(asked, given, settings);
        require(in_range(verdict.age) && in_range(verdict.usable_for), "a reply's ages are within range");
        return verdict.action == gateway::CacheVerdict::Action::keep;
    };
    require(!keeps(request, with(reply, "Cache-Control", "no-store"), owned), "no-store always holds");
    require(!keeps(request, with(reply, "Set-Cookie", "a=b"), owned), "no cookie is kept");
    require(!keeps(with(request, "Cookie", "a=b"), reply, {.shared = true}) ||
                mentions(reply, "Cache-Control", "public"),
            "a personal reply is shared only if it says so");

    const auto key = [&](const Head& asked) { return gateway::owned_url(asked, owned, "X-Tenant"); };
    const Head alice = with(request, "Authorization", "alice");
    require(key(alice) && key(alice) != key(request) && key(alice) != key(with(alice, "X-Tenant", "")),
            "other credentials or another tenant make another key");
    const Head varied = with(reply, "Vary", "Accept");
    require(gateway::variant_of(request, varied) != gateway::variant_of(with(request, "Accept", ""), varied),
            "a field that the reply varies by makes another variant");

    const std::string respelled = "/" + std::string(request.path()) + "/?query";
    require(
        gateway::resource_of(request) == gateway::resource_of({.target = respelled, .authority = "H.:80"}),
        "a write finds every spelling of its resource");
}

void check_key(std::string_view value) {
    const auto key = writes::parse_key(value);
    if (!key) return;
    std::string quoted = "\"";
    for (const char byte : *key) {
        require(byte >= ' ' && byte <= '~', "a key is printable", value);
        quoted.append(byte == '"' || byte == '\\' ? "\\" : "") += byte;
    }
    require(key->size() <= 255 && writes::parse_key(quoted + '"') == key, "a key is the same in quotes",
            value);
}

void check_job(const Head& head) {
    require(jobs::prefers_async(with(head, "Prefer", "Respond-Async; x=1")), "no preference hides another");
    require(!jobs::prefers_async(head) || mentions(head, "Prefer", "respond-async"),
            "only asking makes a job");

    const std::string packed = writes::Packer().add(head, head.target, head.fields).bytes;
    const writes::Message stored = writes::Unpacker(packed).message();
    const auto same = [](const http::Field& a, const http::Field& b) {
        return a.name == b.name && a.value == b.value && a.token == b.token;
    };
    require(stored.head.target == head.target && stored.body == head.target &&
                std::ranges::equal(stored.head.fields, head.fields, same) &&
                std::ranges::equal(stored.trailers, head.fields, same),
            "a request comes out of the store as it went in");
}

void check_stays_text(std::string_view text) {
    std::string json;
    gateway::append_quoted(json, text);
    boost::json::error_code error;
    const boost::json::value read = boost::json::parse(json, error);
    require(!error && std::string_view(read.as_string()) == gateway::as_utf8(text), "text stays text in JSON",
            json);
    const std::string message = gateway::grpc::encoded_message(text);
    require(std::ranges::none_of(message, config::is_control) && gateway::percent_decoded(message) == text,
            "text stays text in grpc-message", message);
}

}  // namespace

void check(std::string_view input) {
    std::string bytes;
    for (const std::string_view line : config::split(input, '\n')) {
        bytes.empty() ? bytes.append("GET ").append(line).append(" HTTP/1.1\r\nHost: h") : bytes.append(line);
        bytes += "\r\n";
    }
    bytes += "\r\n";
    Head head;
    const auto part = http::Http1Parser<http::Role::request>().parse(bytes, bytes.size(), head);
    if (!part.head || part.fault != nullptr || head.authority != "h") return;

    check_routing(head);
    check_deadline(head);
    check_provenance(head);
    check_cache_rules(head);
    check_job(head);
    check_stays_text(input);
    for (const http::Field& field : head.fields) {
        check_times(field.value);
        check_key(field.value);
    }
}

}  // namespace stopbank::fuzzing
