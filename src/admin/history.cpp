#include "admin/history.hpp"

#include <ranges>

namespace stopbank::admin {
namespace {

// Together they hold about 5 MB at most.
constexpr std::size_t most_points = 300;
constexpr std::size_t most_series_of_a_kind = 48;

}  // namespace

Point Point::of(const Activity& activity, Duration span, TimePoint at, const Load& load) {
    Point point{span, activity.outcomes, activity.refusals, {}, at, load};
    for (auto [percentile, rank] : std::views::zip(point.percentiles, percentile_ranks)) {
        percentile = activity.percentile(rank.second);
    }
    return point;
}

Load Load::of(const UpstreamStatus& status) {
    const bool adaptive = status.limit && (!status.max || *status.limit < *status.max);
    return {adaptive ? status.awaiting_reply : status.slots, adaptive ? status.limit : status.max,
            status.queued, status.oldest_wait};
}

void History::add(TimePoint at, Duration span,
                  const std::function<std::optional<Reading>(const Scope&)>& read) {
    for (const auto kind : {Scope::Kind::all, Scope::Kind::upstream, Scope::Kind::route}) {
        for (auto entry = shelf(kind).begin(); entry != shelf(kind).end();) {
            const auto reading = read({kind, entry->first});
            if (!reading) {
                entry = shelf(kind).erase(entry);
                continue;
            }
            std::deque<Point>& points = (entry++)->second.points;
            points.push_back(Point::of(reading->activity, span, at, reading->load));
            if (points.size() > most_points) points.pop_front();
        }
    }
}

void History::follow_if_room(Scope::Kind kind, const std::string& name) {
    if (shelf(kind).size() < most_series_of_a_kind) shelf(kind).try_emplace(name);
}

const std::deque<Point>& History::ask_for(const Scope& scope, TimePoint now) {
    Shelf& all = shelf(scope.kind);
    if (!all.contains(scope.name) && all.size() == most_series_of_a_kind) {
        all.erase(std::ranges::min_element(all, {}, [](const auto& entry) { return entry.second.asked_at; }));
    }
    Series& series = all[scope.name];
    series.asked_at = now;
    return series.points;
}

}  // namespace stopbank::admin
