// A configuration from the command line: one upstream, and one route to it.

#include <fmt/core.h>

#include "config/addresses.hpp"
#include "config/load.hpp"
#include "config/scalars.hpp"

namespace stopbank::config {
namespace {

constexpr const char* upstream_name = "default";

class OptionFaults {
public:
    // Runs `use`, which may throw BadValue.
    template <class Use>
    void check(std::string_view option, std::string_view written, const Use& use) {
        try {
            use();
        } catch (const BadValue& bad) {
            add(option, describe(written, bad));
        }
    }

    void add(std::string_view option, std::string_view message) {
        report_ += fmt::format("{}{}: {}", report_.empty() ? "" : "\n", option, message);
    }

    void raise_if_any() const {
        if (!report_.empty()) throw Invalid(report_);
    }

private:
    std::string report_;
};

HostPort free_address(std::string_view written, const std::vector<Listener>& listeners) {
    HostPort address = parse::listen_address(written);
    if (std::ranges::any_of(listeners,
                            [&](const Listener& other) { return collide(address, other.address); })) {
        throw BadValue("is already taken by --listen; choose another port");
    }
    return address;
}

Admin local_admin(std::string_view written, const std::vector<Listener>& listeners) {
    Admin admin{free_address(written, listeners)};
    if (!is_loopback(admin.address)) {
        throw BadValue(
            "can be reached by other machines, so it needs a token; use 127.0.0.1, or a file with "
            "admin.token");
    }
    return admin;
}

void add_endpoint(std::string_view written, const std::vector<Listener>& listeners, StaticSource& source) {
    const StaticEndpoint endpoint = parse::endpoint(written, listeners);
    if (std::ranges::contains(source.endpoints, endpoint.address, &StaticEndpoint::address)) {
        throw BadValue("is given twice; give it once");
    }
    if (std::ranges::any_of(source.endpoints,
                            [&](const auto& other) { return other.https != endpoint.https; })) {
        throw BadValue("mixes TLS and clear text in one service; write https:// for all, or for none");
    }
    source.endpoints.push_back(endpoint);
}

Upstream upstream_of(StaticSource source) {
    Upstream upstream{.policy = {.name = upstream_name}};
    if (std::ranges::any_of(source.endpoints, &StaticEndpoint::https))
        upstream.tls = {.context = std::make_shared<const net::TlsContext>(net::TlsContext::Client())};
    upstream.discovery.source = std::move(source);
    return upstream;
}

}  // namespace

Config from_options(const Options& options) {
    OptionFaults faults;
    Config config;
    if (options.listen.empty()) faults.add("--listen", "is missing; add it, as in --listen 127.0.0.1:8080");
    for (const std::string& text : options.listen) {
        faults.check("--listen", text, [&] { config.listen.push_back({free_address(text, config.listen)}); });
    }

    StaticSource source;
    if (options.upstreams.empty())
        faults.add("--upstream", "is missing; add it, as in --upstream 127.0.0.1:9001");
    for (const std::string& text : options.upstreams) {
        faults.check("--upstream", text, [&] { add_endpoint(text, config.listen, source); });
    }
    config.upstreams.push_back(upstream_of(std::move(source)));

    Route route{.policy = {.name = "/", .upstream = upstream_name}, .path = "/"};
    if (const auto& text = options.deadline) {
        faults.check("--deadline", *text, [&] { route.policy.deadline = parse::timeout(*text); });
    }
    config.routes.push_back(std::move(route));

    if (const auto& text = options.admin) {
        faults.check("--admin", *text, [&] { config.admin = local_admin(*text, config.listen); });
    }
    if (const auto& text = options.workers) {
        faults.check("--workers", *text, [&] { config.workers = parse::workers(*text); });
    }
    faults.raise_if_any();
    return config;
}

}  // namespace stopbank::config
