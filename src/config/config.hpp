#pragma once

// A configuration as checked, typed values. The initialisers are the documented defaults.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "net/network.hpp"
#include "net/spelling.hpp"
#include "net/tls.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::config {

struct HostPort {
    std::string host;  // a name, a numeric address without brackets, or "unix:" and a path
    std::uint16_t port = 0;

    [[nodiscard]] bool is_unix() const { return host.starts_with("unix:"); }
    [[nodiscard]] std::string text() const {
        if (is_unix()) return host;
        return net::bracketed(host) + ":" + std::to_string(port);
    }
    bool operator==(const HostPort&) const = default;
};

// The host is numeric, or a Unix socket. Port 0 asks the system for one.
struct Listener {
    HostPort address;
    std::shared_ptr<const net::TlsContext> tls;  // made afresh by each load, so never equal to another's
    bool redirects = false;                      // to HTTPS, and serves nothing else

    bool operator==(const Listener&) const = default;
};

struct Admin {
    HostPort address;
    std::string token;

    bool operator==(const Admin&) const = default;
};

struct Limits {
    std::optional<std::uint32_t> max_connections;  // absent: what the descriptor limit has room for
    std::optional<std::uint64_t> max_memory{};     // absent: what the system allows
    std::uint32_t max_header_bytes = 64U << 10U;
    std::uint32_t max_streams = 1000;  // on one HTTP/2 connection
    Duration header_timeout = std::chrono::seconds(10);
    Duration keep_alive = std::chrono::seconds(75);              // a caller's connection between requests
    Duration idle_timeout = std::chrono::seconds(60);            // a body that makes no progress
    std::uint64_t max_buffered_bytes = std::uint64_t{2} << 30U;  // on disk, for all requests and replies
    std::string buffer_folder = "/tmp";                          // the loader prefers $TMPDIR

    bool operator==(const Limits&) const = default;
};

struct Drain {
    Duration delay{};  // unready, but still accepting, so that a load balancer can notice
    Duration grace = std::chrono::seconds(30);

    bool operator==(const Drain&) const = default;
};

struct StaticEndpoint {
    HostPort address;
    bool url = false;  // written as a URL: it is called by its own name, and told nothing of the caller
    std::uint32_t weight = 1;
    bool https = false;

    bool operator==(const StaticEndpoint&) const = default;
};

struct StaticSource {
    std::vector<StaticEndpoint> endpoints;

    bool operator==(const StaticSource&) const = default;
};

struct DnsSource {
    HostPort name;

    bool operator==(const DnsSource&) const = default;
};

struct SrvSource {
    std::string name;

    bool operator==(const SrvSource&) const = default;
};

struct ConsulSource {
    std::string url = "http://127.0.0.1:8500";
    std::string service;
    std::string token;
    std::string tag;
    std::string datacenter;
    std::string ca_file;

    bool operator==(const ConsulSource&) const = default;
};

struct EurekaSource {
    std::string url;  // up to, but without, "/apps"
    std::string app;
    std::string ca_file;

    bool operator==(const EurekaSource&) const = default;
};

// What is left empty comes from the pod's own service account; its token and CA only when `url` is empty too.
struct KubernetesSource {
    std::string service;
    std::string namespace_name;
    std::string port;  // a name or a number; empty when the service has only one
    std::string url;
    std::string token_file;
    std::string ca_file;

    bool operator==(const KubernetesSource&) const = default;
};

struct Discovery {
    std::variant<StaticSource, DnsSource, SrvSource, ConsulSource, EurekaSource, KubernetesSource> source;
    std::vector<HostPort> resolvers;  // empty: the system's
    std::optional<Duration> refresh;  // for the sources that are polled; absent: the record's TTL, or 5 s
    Duration empty_grace = std::chrono::seconds(30);  // how long an empty answer must last to be believed

    bool operator==(const Discovery&) const = default;
};

struct HealthCheck {
    std::string path;
    std::optional<std::string> grpc;  // in place of a path: a service, or empty for the whole server
    std::string host;                 // empty: the endpoint's own name or address
    Duration every = std::chrono::seconds(2);
    Duration timeout = std::chrono::seconds(1);
    std::uint32_t rise = 2;
    std::uint32_t fall = 3;

    bool operator==(const HealthCheck&) const = default;
};

struct UpstreamTls {
    std::shared_ptr<const net::TlsContext> context;
    std::string server_name;  // empty: the endpoint's own name or address
    std::string identity;     // equal for contexts that were made from the same settings and files

    bool operator==(const UpstreamTls& other) const {
        return server_name == other.server_name && identity == other.identity;
    }
};

struct Upstream {
    UpstreamSettings policy;
    bool http2 = false;
    std::optional<UpstreamTls> tls;
    std::uint32_t max_streams = 10'000;  // WebSockets and long streams
    Discovery discovery;
    Duration connect_timeout = std::chrono::seconds(1);
    Duration keep_alive = std::chrono::seconds(30);  // an idle pooled connection
    std::optional<HealthCheck> health_check;

    bool operator==(const Upstream&) const = default;
};

struct Header {
    std::string name;
    std::string value;

    bool operator==(const Header&) const = default;
};

// Names and values are valid on the wire, and none of them frames a message or is hop-by-hop.
struct HeaderEdits {
    std::vector<std::string> remove;
    std::vector<Header> set;
    std::vector<Header> add;

    bool operator==(const HeaderEdits&) const = default;
};

struct CachedFallback {
    Duration max_age = std::chrono::minutes(5);
    std::vector<std::string> per;  // empty exactly when `shared`
    bool shared = false;
    std::uint64_t max_bytes = std::uint64_t{64} << 20U;
    std::uint64_t max_reply_bytes = std::uint64_t{1} << 20U;

    bool operator==(const CachedFallback&) const = default;
};

struct StaticFallback {
    unsigned status = 200;
    std::string body;
    std::vector<Header> headers;

    bool operator==(const StaticFallback&) const = default;
};

struct FlagRule {
    enum class Action : std::uint8_t { fallback, refuse, reroute, sample };

    std::string flag;
    Action action = Action::refuse;
    std::string message;   // refuse: what callers are told; may be empty
    std::string upstream;  // reroute
    double share = 0;      // sample: the part that still goes through

    bool operator==(const FlagRule&) const = default;
};

struct Objective {
    double useful = 0;  // the share of requests, below 1
    Duration within{};  // from arrival to the head of the reply

    bool operator==(const Objective&) const = default;
};

// What keyed writes and jobs have in common.
struct Keeping {
    Duration keep = std::chrono::hours(24);          // a record, once its work has ended
    std::vector<std::string> per;                    // the headers that say whose it is
    Duration listen_for = std::chrono::seconds(30);  // a late answer
    std::uint64_t max_reply_bytes = std::uint64_t{1} << 20U;

    bool operator==(const Keeping&) const = default;
};

struct Idempotency : Keeping {
    bool required = false;
    bool shared = false;  // exactly when `per` is empty

    bool operator==(const Idempotency&) const = default;
};

struct Jobs : Keeping {
    std::optional<Duration> start_within;
    Duration expire_after = std::chrono::hours(24);
    std::uint64_t max_bytes = std::uint64_t{1} << 30U;
    std::uint32_t attempts = 10;
    Duration backoff = std::chrono::milliseconds(500);
    Duration max_backoff = std::chrono::minutes(5);
    std::uint32_t concurrency = 256;  // in one gateway's hands

    bool operator==(const Jobs&) const = default;
};

struct Route;

struct Auth {
    std::shared_ptr<const Route> route;  // what the checks run under; no request is routed to it
    std::string target;
    std::vector<std::string> copy_headers;

    bool operator==(const Auth& other) const;
};

// The most bytes for one request. Zero: not buffered.
struct Buffering {
    std::uint64_t request = 0;
    std::uint64_t response = 0;

    bool operator==(const Buffering&) const = default;
};

struct Route {
    // Its name is unique: the `name` key, or else made of the methods, host and path. Its retry, breaker and
    // hedge are the upstream's, with the route's own keys laid over them.
    RouteSettings policy;
    std::string path;                  // starts with "/"; a segment "*" matches any one
    std::vector<std::string> hosts;    // lower case, no port; "*.example.com" matches subdomains; empty: any
    std::vector<std::string> methods;  // upper case; empty: any
    std::string strip_prefix;          // leading whole segments of `path`, no trailing "/"
    std::string add_prefix;            // starts with "/", no trailing "/"
    std::optional<std::uint64_t> max_body_bytes;
    std::optional<Duration> idle_timeout;  // absent: the one in Limits
    bool streaming = false;
    std::optional<Auth> auth;
    Buffering buffer;
    HeaderEdits request_headers;
    HeaderEdits response_headers;
    std::optional<CachedFallback> cached_fallback;
    std::optional<StaticFallback> static_fallback;
    std::optional<Objective> objective;
    std::optional<Idempotency> idempotency;
    std::optional<Jobs> jobs;
    std::vector<FlagRule> when_flag;  // as written; the first whose flag is on applies

    bool operator==(const Route&) const = default;
};

inline bool Auth::operator==(const Auth& other) const {
    return *route == *other.route && target == other.target && copy_headers == other.copy_headers;
}

struct Config {
    std::vector<Listener> listen;
    std::optional<Admin> admin;
    std::optional<std::uint32_t> workers;  // absent: the cores that the process may use
    std::string store;                     // a SQLite file or a PostgreSQL URL; empty: none
    std::string access_log;                // a file, or "-" for standard output; empty: none
    Limits limits;
    Drain drain;
    std::vector<net::Network> trusted_proxies;
    std::string tenant_header;  // empty: the client's address is the tenant
    std::map<std::string, double, std::less<>> tenant_weights;
    std::map<std::string, bool, std::less<>> flags;
    std::optional<FleetSettings> fleet;
    std::vector<BudgetSettings> budgets;
    std::vector<Upstream> upstreams;
    std::vector<Route> routes;

    bool operator==(const Config&) const = default;
};

}  // namespace stopbank::config
