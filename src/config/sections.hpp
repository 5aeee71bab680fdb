#pragma once

// The readers of the parts of a file, by the source file that holds them.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/config.hpp"
#include "config/reader.hpp"

namespace stopbank::config {

// For lists that are searched one item at a time.
inline constexpr std::size_t short_list = 64;

// names.cpp: what one section declares and others refer to.
class Names {
public:
    // `kind` is the singular of the top-level key that declares them.
    explicit Names(std::string kind) : kind_(std::move(kind)) {}

    void declare(const Value& entry);
    // The section is missing, which is one fault rather than one for each use of a name.
    void excuse_all() { excused_ = true; }
    [[nodiscard]] std::optional<std::string> named_by(const Value& value) const;
    void check_key(const Value& entry) const;

private:
    [[nodiscard]] std::string unknown(std::string_view name, std::string_view written, const Value& at) const;

    std::string kind_;
    std::set<std::string, std::less<>> names_;
    bool excused_ = false;
};

// resilience.cpp: what an upstream states for its routes, and a route may override.
struct Resilience {
    RetrySettings retry;
    bool retries = true;
    BreakerSettings breaker;
    std::optional<std::uint32_t> min_calls;  // as written, before it is fitted to the window
    std::optional<HedgeSettings> hedge;

    void overlay(const Mapping& owner);
    void apply_to(RouteSettings& route) const;
};

StatusSet read_statuses(const Value& list);

struct Declared {
    bool store = false;
    Names flags{"flag"};
    Names budgets{"budget"};
    Names upstreams{"upstream"};
    std::map<std::string, Resilience, std::less<>> resilience;                   // by upstream
    std::map<std::string, std::shared_ptr<const net::TlsContext>> tls_contexts;  // by identity
};

// process.cpp
bool is_postgres_url(std::string_view store);
void read_process(const Mapping& top, Config& config);

// admission.cpp
void read_tenant(const Value& value, Config& config);
BudgetSettings read_budget(const Value& value);
std::vector<std::string> read_budget_names(const Mapping& owner, const Declared& declared);
std::optional<std::uint32_t> read_max_concurrency(const Mapping& concurrency, Scope& scope);
std::vector<RateLimitSettings> read_rate_limits(const Mapping& owner);
QueueSettings read_queue(const Value& value);

// fleet.cpp
void read_fleet(const Mapping& top, Config& config);
Scope read_scope(const Mapping& limit);

// upstreams.cpp
Upstream read_upstream(const Value& value, const std::vector<Listener>& listeners, Declared& declared);

// tls.cpp
std::shared_ptr<const net::TlsContext> read_listener_tls(const Value& value);
// `implied` is for an upstream whose endpoints are https:// URLs.
std::optional<UpstreamTls> read_upstream_tls(const Value& upstream, const std::optional<Value>& value,
                                             bool implied, Declared& declared);

// discovery.cpp
Discovery read_discovery(const Mapping& upstream, const std::vector<Listener>& listeners);

// routes.cpp
std::vector<Route> read_routes(const Value& list, const Declared& declared, const Limits& limits);

// fallback.cpp
// Whatever keeps replies has exactly one of `per` and `shared: true`.
void require_owner(const Mapping& mapping, bool shared, std::string if_neither);
void read_fallback(const Mapping& owner, Route& route);
void read_flag_rules(const Mapping& owner, const Declared& declared, Route& route);

// durable.cpp
void read_durability(const Mapping& owner, const Declared& declared, Route& route);

// guards.cpp
void read_auth(const Mapping& owner, const Declared& declared, Route& route);
void read_buffer(const Mapping& owner, const Limits& limits, Route& route);
std::string usual_buffer_folder();

// headers.cpp
enum class Direction : std::uint8_t { request, response };

std::vector<Header> read_headers(const Value& value, Direction direction);
HeaderEdits read_header_edits(const Value& value, Direction direction);

namespace parse {

std::string token(std::string_view written);  // RFC 9110: the name of a header or a method
std::string editable_name(std::string_view written);
std::string header_value(std::string_view written);
std::string host_header(std::string_view written);

}  // namespace parse
}  // namespace stopbank::config
