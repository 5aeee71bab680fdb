#include "admin/recent.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

namespace stopbank::admin {
namespace {

using gateway::RouteCounts;

constexpr std::size_t most_tenants = 10;

Burn::Mark mark_of(const gateway::RouteStats& stats, TimePoint now) {
    const std::uint64_t missed = stats.total(&RouteCounts::objective_missed);
    return {now, missed + stats.total(&RouteCounts::objective_met), missed};
}

// One second's readings of the scopes that the history follows.
class Readings {
public:
    Readings(const gateway::Generation& generation, History& history, TimePoint now) : history_(history) {
        for (const gateway::Service& service : generation.services()) {
            const Load load = upstreams_[service.config->policy.name].load =
                Load::of(service.policy->status(now));
            whole_.load.in_flight += load.in_flight;
            whole_.load.queued += load.queued;
            whole_.load.oldest_wait = std::max(whole_.load.oldest_wait, load.oldest_wait);
            if (generation.services().size() == 1) whole_.load.limit = load.limit;
        }
    }

    // `activity` is null for a source that had none.
    void add(const Source& source, const Activity* activity) {
        if (activity != nullptr) whole_.activity += *activity;
        if (source.route == nullptr) return;
        const std::string& upstream = source.leg.service->config->policy.name;
        const std::string& route = source.route->config->policy.name;
        if (activity != nullptr) {
            upstreams_[upstream].activity += *activity;
            history_.follow_if_room(Scope::Kind::upstream, upstream);
            history_.follow_if_room(Scope::Kind::route, route);
        }
        if (history_.follows(Scope::Kind::route, route))
            routes_[route] = {activity != nullptr ? *activity : Activity(), upstreams_[upstream].load};
    }

    [[nodiscard]] std::optional<History::Reading> of(const Scope& scope) const {
        if (scope.kind == Scope::Kind::all) return whole_;
        const auto& named = scope.kind == Scope::Kind::upstream ? upstreams_ : routes_;
        const auto found = named.find(scope.name);
        return found == named.end() ? std::nullopt : std::optional(found->second);
    }

private:
    History& history_;
    History::Reading whole_;
    std::unordered_map<std::string_view, History::Reading> upstreams_;
    std::unordered_map<std::string_view, History::Reading> routes_;
};

}  // namespace

void Recent::read(const gateway::Generation& generation, TimePoint now) {
    if (seconds_.size() == periods_kept) {
        for (const auto& [track, activity] : seconds_.front().routes) track->lately -= activity;
        seconds_.pop_front();
    }
    Second& second = seconds_.emplace_back();
    second.span = now - std::exchange(read_at_, now);
    Readings readings(generation, history_, now);
    const std::vector<Source> sources = sources_in(generation, {});
    for (const Source& source : sources) readings.add(source, read_route(source, second));
    if (tracks_.size() > sources.size())
        erase_if(tracks_, [&](const auto& entry) { return entry.second->seen_at != now; });
    for (std::size_t worker = 0; worker < generation.tenant_samplers().size(); ++worker) {
        generation.tenant_samplers().of(worker).move_to(second.tenants);
    }
    history_.add(now, second.span, [&](const Scope& scope) { return readings.of(scope); });
}

const Activity* Recent::read_route(const Source& source, Second& second) {
    std::shared_ptr<Track>& track = tracks_[source.stats];
    if (!track)
        track = std::make_shared<Track>(Track{source.route != nullptr ? source.route->stats : nullptr});
    track->seen_at = read_at_;
    if (source.route != nullptr && source.route->objective != nullptr)
        track->burn.note(mark_of(*source.stats, read_at_));
    if (Activity::read_requests(*source.stats) == track->total.requests()) return nullptr;
    const Activity before = std::exchange(track->total, Activity::read(*source.stats));
    Activity& activity = second.routes.emplace_back(track, track->total).second -= before;
    track->lately += activity;
    return &activity;
}

Duration Recent::span() const {
    Duration span{};
    for (const Second& second : seconds_) span += second.span;
    return span;
}

const Activity& Recent::of(const gateway::RouteStats& stats) const {
    static const Activity none;
    const auto track = tracks_.find(&stats);
    return track == tracks_.end() ? none : track->second->lately;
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
    boost::unordered_flat_set<const gateway::RouteStats*> wanted(sources.size());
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
    const Burn& burn = track == tracks_.end() ? unread : track->second->burn;
    return burn.rate(mark_of(*route.stats, now), window, route.config->objective->useful);
}

}  // namespace stopbank::admin
