#include "admin/recent.hpp"

#include <unordered_set>

namespace stopbank::admin {
namespace {

using gateway::RouteCounts;

constexpr std::size_t most_tenants = 10;

Burn::Mark mark_of(const gateway::RouteStats& stats, TimePoint now) {
    const std::uint64_t missed = stats.total(&RouteCounts::objective_missed);
    return {now, missed + stats.total(&RouteCounts::objective_met), missed};
}

}  // namespace

void Recent::read(const gateway::Generation& generation, TimePoint now) {
    if (seconds_.size() == periods_kept) seconds_.pop_front();
    Second& second = seconds_.emplace_back();
    second.span = now - std::exchange(read_at_, now);
    const std::vector<Source> sources = sources_in(generation, {});
    for (const Source& source : sources) read_route(source, second);
    std::erase_if(tracks_, [&](const auto& entry) { return entry.second.seen_at != now; });
    for (std::size_t worker = 0; worker < generation.tenant_samplers().size(); ++worker) {
        generation.tenant_samplers().of(worker).move_to(second.tenants);
    }
    extend_history(generation, sources);
}

void Recent::read_route(const Source& source, Second& second) {
    Track& track = tracks_[source.stats];
    track.seen_at = read_at_;
    if (source.route != nullptr) {
        track.counters = source.route->stats;
        if (source.route->config->objective) track.burn.note(mark_of(*source.stats, read_at_));
    }
    if (Activity::read_requests(*source.stats) == track.total.requests()) return;
    const Activity before = std::exchange(track.total, Activity::read(*source.stats));
    (second.routes[source.stats] = track.total) -= before;
}

void Recent::extend_history(const gateway::Generation& generation, std::span<const Source> sources) {
    const Second& second = seconds_.back();
    History::Reading whole;
    std::unordered_map<std::string_view, History::Reading> upstreams;
    for (const gateway::Service& service : generation.services()) {
        const Load load = upstreams[service.config->policy.name].load =
            Load::of(service.policy->status(read_at_));
        whole.load.in_flight += load.in_flight;
        whole.load.queued += load.queued;
        whole.load.oldest_wait = std::max(whole.load.oldest_wait, load.oldest_wait);
        if (generation.services().size() == 1) whole.load.limit = load.limit;
    }
    for (const Source& source : sources) {
        const auto active = second.routes.find(source.stats);
        if (active == second.routes.end()) continue;
        whole.activity += active->second;
        if (source.route == nullptr) continue;
        const std::string& upstream = source.leg.service->config->policy.name;
        upstreams[upstream].activity += active->second;
        history_.follow_if_room({Scope::Kind::upstream, upstream});
        history_.follow_if_room({Scope::Kind::route, source.route->config->policy.name});
    }

    history_.add(read_at_, second.span, [&](const Scope& scope) -> std::optional<History::Reading> {
        if (scope.kind == Scope::Kind::all) return whole;
        if (scope.kind == Scope::Kind::upstream) {
            const auto found = upstreams.find(scope.name);
            return found == upstreams.end() ? std::nullopt : std::optional(found->second);
        }
        const auto source = std::ranges::find_if(sources, [&](const Source& one) {
            return one.route != nullptr && one.route->config->policy.name == scope.name;
        });
        if (source == sources.end()) return std::nullopt;
        const auto active = second.routes.find(source->stats);
        return History::Reading{active == second.routes.end() ? Activity() : active->second,
                                upstreams[source->leg.service->config->policy.name].load};
    });
}

Duration Recent::span() const {
    Duration span{};
    for (const Second& second : seconds_) span += second.span;
    return span;
}

Activity Recent::of(const gateway::RouteStats& stats) const {
    Activity activity;
    for (const Second& second : seconds_) {
        if (const auto found = second.routes.find(&stats); found != second.routes.end())
            activity += found->second;
    }
    return activity;
}

Activity Recent::of(std::span<const Source> sources) const {
    Activity activity;
    for (const Source& source : sources) activity += of(*source.stats);
    return activity;
}

std::unordered_map<std::string_view, Activity> Recent::by_upstream(
    const gateway::Generation& generation) const {
    std::unordered_map<std::string_view, Activity> upstreams;
    for (const gateway::Service& service : generation.services()) upstreams[service.config->policy.name];
    for (const Source& source : sources_in(generation, {})) {
        if (source.route != nullptr) upstreams[source.leg.service->config->policy.name] += of(*source.stats);
    }
    return upstreams;
}

std::vector<TenantActivity> Recent::top_tenants(std::span<const Source> sources) const {
    std::unordered_set<const gateway::RouteStats*> wanted;
    for (const Source& source : sources) wanted.insert(source.stats);
    std::unordered_map<std::size_t, TenantActivity> by_hash;
    for (const Second& second : seconds_) {
        for (const gateway::TenantSample& sample : second.tenants) {
            if (!wanted.contains(sample.route)) continue;
            TenantActivity& tenant = by_hash[sample.hash];
            if (tenant.requests == 0)
                tenant.name = std::string(sample.name()) + (sample.shortened ? "…" : "");
            tenant.requests += sample.weight;
            if (sample.outcome == gateway::Outcome::useful) tenant.useful += sample.weight;
        }
    }
    std::vector<TenantActivity> tenants;
    tenants.reserve(by_hash.size());
    for (auto& entry : by_hash) tenants.push_back(std::move(entry.second));
    const std::size_t kept = std::min(tenants.size(), most_tenants);
    std::ranges::partial_sort(tenants, tenants.begin() + kept, [](const auto& a, const auto& b) {
        return std::tie(b.requests, a.name) < std::tie(a.requests, b.name);
    });
    tenants.resize(kept);
    return tenants;
}

double Recent::burn_rate(const gateway::ServedRoute& route, Duration window, TimePoint now) const {
    static const Burn unread;
    const auto track = tracks_.find(route.stats.get());
    const Burn& burn = track == tracks_.end() ? unread : track->second.burn;
    return burn.rate(mark_of(*route.stats, now), window, route.config->objective->useful);
}

}  // namespace stopbank::admin
