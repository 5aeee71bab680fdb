#pragma once

// The last five minutes, second by second, so that a dashboard opened during an incident shows how it began.
//
// It follows the whole gateway, and a bounded number of upstreams and of routes: the first to have traffic,
// and any that is asked for, in place of the one that was asked for longest ago.

#include <deque>
#include <map>

#include "admin/activity.hpp"
#include "admin/scope.hpp"

namespace stopbank::admin {

inline constexpr auto percentile_ranks =
    std::to_array<std::pair<std::string_view, double>>({{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}});

// Of one upstream, or the sum of several, at one moment.
struct Load {
    std::uint32_t in_flight = 0;
    std::optional<std::uint32_t> limit;  // the lower of the adaptive limit and the hard one
    std::uint32_t queued = 0;
    Duration oldest_wait{};

    static Load of(const UpstreamStatus& status);
};

struct Point {
    Duration span{};
    decltype(Activity::outcomes) outcomes{};
    decltype(Activity::refusals) refusals{};
    std::array<std::optional<float>, percentile_ranks.size()> percentiles;
    TimePoint at;
    Load load;

    static Point of(const Activity& activity, Duration span, TimePoint at = {}, const Load& load = {});
};

class History {
public:
    struct Reading {
        Activity activity;
        Load load;
    };

    // `read` gives the reading of a scope, or nothing if there is no such scope any more.
    void add(TimePoint at, Duration span, const std::function<std::optional<Reading>(const Scope&)>& read);
    void follow_if_room(Scope::Kind kind, const std::string& name);
    [[nodiscard]] bool follows(Scope::Kind kind, const std::string& name) {
        return shelf(kind).contains(name);
    }
    const std::deque<Point>& ask_for(const Scope& scope, TimePoint now);

private:
    struct Series {
        TimePoint asked_at;
        std::deque<Point> points;
    };
    using Shelf = std::map<std::string, Series>;

    Shelf& shelf(Scope::Kind kind) { return shelves_[std::to_underlying(kind)]; }

    std::array<Shelf, 3> shelves_{Shelf{{"", {}}}};
};

}  // namespace stopbank::admin
