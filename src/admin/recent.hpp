#pragma once

// What has happened lately. Workers only ever add to counters; the control thread reads them once a second,
// and keeps the differences here.
//
// `seconds_` holds the last few readings, oldest first. A route is known by its counters, which outlive
// reloads, and its track holds on to them so that no other route can come to have their address.

#include <deque>
#include <span>
#include <unordered_map>

#include <boost/unordered/unordered_flat_map.hpp>

#include "admin/burn.hpp"
#include "admin/history.hpp"
#include "gateway/tenant_sampler.hpp"

namespace stopbank::admin {

// Estimated from samples when traffic is heavy.
struct TenantActivity {
    std::string name;
    std::uint64_t requests = 0;
    std::uint64_t useful = 0;
};

class Recent {
public:
    static constexpr Duration period = std::chrono::seconds(1);
    // Long enough to steady the figures, and short enough to count as now.
    static constexpr std::size_t periods_kept = 5;

    explicit Recent(TimePoint now) : read_at_(now) {}

    void read(const gateway::Generation& generation, TimePoint now);

    // The time that the next four describe. Zero before the first reading.
    [[nodiscard]] Duration span() const;
    [[nodiscard]] const Activity& of(const gateway::RouteStats& stats) const;
    [[nodiscard]] Activity of(std::span<const Source> sources) const;
    [[nodiscard]] std::unordered_map<std::string_view, Activity> by_upstream(
        const gateway::Generation& generation) const;
    // At most ten, the busiest first.
    [[nodiscard]] std::vector<TenantActivity> top_tenants(std::span<const Source> sources) const;

    // For a route that has an objective.
    [[nodiscard]] double burn_rate(const gateway::ServedRoute& route, Duration window, TimePoint now) const;
    History& history() { return history_; }

private:
    struct Track {
        std::shared_ptr<const gateway::RouteStats> counters;
        TimePoint seen_at;
        Activity total;
        Activity lately;  // the sum of its entries in `seconds_`
        Burn burn;
    };

    struct Second {
        Duration span{};
        std::vector<std::pair<std::shared_ptr<Track>, Activity>> routes;  // those that had any
        std::vector<gateway::TenantSample> tenants;
    };

    // What it did in this second, if anything.
    const Activity* read_route(const Source& source, Second& second);

    TimePoint read_at_;
    boost::unordered_flat_map<const gateway::RouteStats*, std::shared_ptr<Track>> tracks_;
    std::deque<Second> seconds_;
    History history_;
};

}  // namespace stopbank::admin
