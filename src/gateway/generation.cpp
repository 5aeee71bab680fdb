#include "gateway/generation.hpp"

#include <limits>

#include "http/origin.hpp"

namespace stopbank::gateway {
namespace {

bool reroutes(const config::FlagRule& rule) {
    return rule.action == config::FlagRule::Action::reroute;
}

std::vector<std::reference_wrapper<const config::Route>> all_routes(const config::Config& config) {
    std::vector<std::reference_wrapper<const config::Route>> all(config.routes.begin(), config.routes.end());
    for (const config::Route& route : config.routes) {
        if (route.auth) all.emplace_back(*route.auth->route);
    }
    return all;
}

// Each route is followed by its detours; bind_routes counts on that order.
PolicySettings policy_settings(const config::Config& config) {
    PolicySettings settings{.tenant_weights = config.tenant_weights, .budgets = config.budgets};
    settings.fleet = config.fleet;
    settings.clock_offset = std::chrono::system_clock::now().time_since_epoch() -
                            std::chrono::steady_clock::now().time_since_epoch();
    for (const config::Upstream& upstream : config.upstreams) settings.upstreams.push_back(upstream.policy);
    for (const config::Route& route : all_routes(config)) {
        settings.routes.push_back(route.policy);
        for (const config::FlagRule& rule : route.when_flag) {
            if (reroutes(rule)) settings.routes.emplace_back(route.policy).upstream = rule.upstream;
        }
    }
    return settings;
}

template <class Named>
TextMap<const Named*> by_name(const std::vector<Named>& all) {
    TextMap<const Named*> index;
    for (const Named& one : all) index.emplace(one.config->policy.name, &one);
    return index;
}

template <class Value>
Value found(const TextMap<Value>& index, std::string_view name) {
    const auto entry = index.find(name);
    return entry == index.end() ? Value() : entry->second;
}

std::shared_ptr<const http::Transport> transport_for(const config::Upstream& upstream,
                                                     const Service* before) {
    if (before != nullptr && before->config->http2 == upstream.http2 && before->config->tls == upstream.tls) {
        return before->transport;
    }
    const config::UpstreamTls tls = upstream.tls.value_or(config::UpstreamTls());
    return std::make_shared<const http::Transport>(
        http::Transport{upstream.http2, tls.context, tls.server_name});
}

bool reshapes(const config::Route& route) {
    return !route.strip_prefix.empty() || !route.add_prefix.empty() ||
           route.request_headers != config::HeaderEdits() || route.response_headers != config::HeaderEdits();
}

bool same_identities(const std::optional<config::Auth>& a, const std::optional<config::Auth>& b) {
    if (!a || !b) return !a && !b;
    return a->route->policy.upstream == b->route->policy.upstream && a->target == b->target &&
           a->copy_headers == b->copy_headers;
}

// Whether a reply kept for one of them is what the other would have been given, for the same owner.
bool same_replies(const config::Route& a, const config::Route& b) {
    return a.cached_fallback && b.cached_fallback && a.cached_fallback->per == b.cached_fallback->per &&
           a.policy.upstream == b.policy.upstream && a.strip_prefix == b.strip_prefix &&
           a.add_prefix == b.add_prefix && a.request_headers == b.request_headers &&
           same_identities(a.auth, b.auth);
}

}  // namespace

Generation::Generation(config::Config config, const Surroundings& surroundings)
    : config_(std::move(config)),
      policy_(policy_settings(config_), surroundings.now,
              surroundings.previous == nullptr ? nullptr : &surroundings.previous->policy_),
      router_(config_.routes) {
    registrar_ = surroundings.registrar;
    const Generation* previous = surroundings.previous;
    if (previous != nullptr) number_ = previous->number_ + 1;
    unrouted_ =
        previous != nullptr ? previous->unrouted_ : std::make_shared<RouteStats>(surroundings.workers);
    spill_counts_ = previous != nullptr ? previous->spill_counts_ : std::make_shared<SpillCounts>();
    bind_services(surroundings);
    bind_routes(surroundings);
    bind_tenants(surroundings);
}

void Generation::bind_services(const Surroundings& surroundings) {
    TextMap<const Service*> earlier;
    if (surroundings.previous != nullptr) earlier = by_name(surroundings.previous->services_);
    for (const config::Upstream& upstream : config_.upstreams) {
        const Service* before = found(earlier, upstream.policy.name);
        services_.push_back({
            .config = &upstream,
            .policy = policy_.upstream(services_.size()),
            .stats =
                before != nullptr ? before->stats : std::make_shared<UpstreamStats>(surroundings.workers),
            .transport = transport_for(upstream, before),
            .streams = before != nullptr ? before->streams : std::make_shared<StreamCount>(),
        });
    }
}

void Generation::bind_routes(const Surroundings& surroundings) {
    const Generation* previous = surroundings.previous;
    TextMap<const ServedRoute*> earlier;
    if (previous != nullptr) earlier = by_name(previous->routes_);
    const TextMap<const Service*> services = by_name(services_);
    std::size_t next_policy = 0;
    const auto leg_to = [&](const std::string& upstream) {
        return Leg{&policy_.route(next_policy++), found(services, upstream)};
    };

    std::size_t next_auth_route = config_.routes.size();
    for (const config::Route& route : all_routes(config_)) {
        const ServedRoute* before = found(earlier, route.policy.name);
        ServedRoute& served = routes_.emplace_back(ServedRoute{
            .config = &route,
            .leg = leg_to(route.policy.upstream),
            .stats = before != nullptr ? before->stats : std::make_shared<RouteStats>(surroundings.workers),
            .idle_timeout = route.idle_timeout.value_or(config_.limits.idle_timeout),
            .max_body_bytes = route.max_body_bytes.value_or(std::numeric_limits<std::uint64_t>::max()),
            .reshapes = reshapes(route),
            .durable = route.idempotency || route.jobs,
            .streaming = route.streaming,
            .objective = route.objective ? &*route.objective : nullptr,
        });
        served.filtered = route.auth || route.buffer.request != 0 || route.buffer.response != 0;
        if (route.auth) served.auth_route = next_auth_route++;
        for (const config::FlagRule& rule : route.when_flag) {
            served.switches.push_back(
                {&rule, surroundings.flags.at(rule.flag), reroutes(rule) ? leg_to(rule.upstream) : Leg()});
        }
        has_jobs_ |= route.jobs.has_value();
        if (!route.cached_fallback) continue;
        const bool inherits = before != nullptr && same_replies(*before->config, route) &&
                              previous->config_.tenant_header == config_.tenant_header;
        served.shelf = inherits ? before->shelf : surroundings.cache.new_shelf();
        caches_ = true;
    }
}

void Generation::bind_tenants(const Surroundings& surroundings) {
    tenant_samplers_ = surroundings.previous != nullptr
                           ? surroundings.previous->tenant_samplers_
                           : std::make_shared<PerWorker<TenantSampler>>(surroundings.workers);
    for (const auto& [tenant, weight] : config_.tenant_weights) {
        std::shared_ptr<TenantStats>& stats = named_tenants_[tenant];
        if (surroundings.previous != nullptr) stats = found(surroundings.previous->named_tenants_, tenant);
        if (!stats) stats = std::make_shared<TenantStats>(surroundings.workers);
    }
}

}  // namespace stopbank::gateway
