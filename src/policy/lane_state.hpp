#pragma once

// The insides of a Lane. Only its own thread touches it, but for the inbox.
//
// Samples hold plain pointers. What they point to is kept alive until they are handed in: the generation by
// `pinned_`, and the endpoints of released permits by `released_`.

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "policy/inbox.hpp"
#include "policy/lag.hpp"
#include "policy/route_state.hpp"
#include "policy/warm_endpoints.hpp"

namespace stopbank::policy {

// A lane's own view of one upstream.
struct Station {
    std::weak_ptr<UpstreamState> owner;  // also keeps another upstream from taking its address
    UpstreamState* upstream = nullptr;
    std::shared_ptr<const Roster> roster;
    std::uint64_t roster_version = 0;
    Batch batch;
    WarmEndpoints warm;
    bool visited = false;

    const Roster& endpoints(TimePoint now) {
        upstream->refresh(roster, roster_version, now);
        return *roster;
    }
};

class LaneState {
public:
    LaneState(std::uint64_t seed, std::function<void()> wake);
    LaneState(const LaneState&) = delete;
    ~LaneState();

    TimePoint run(TimePoint now);

    // The route's upstream will hear from this lane at the end of the turn.
    Station& visit(const RouteState& route) {
        return &route == last_route_ ? *last_station_ : visit_another(route);
    }
    void keep(std::shared_ptr<Instance> endpoint) { released_.push_back(std::move(endpoint)); }

    // A permit's destructor is not told the time, so it goes by the latest that the lane has heard.
    void set_time(TimePoint now) { now_ = now; }
    [[nodiscard]] Admission::Actor actor() const { return {inbox_.get(), now_}; }
    [[nodiscard]] Inbox& inbox() const { return *inbox_; }
    [[nodiscard]] Random& random() { return random_; }
    [[nodiscard]] Lag& lag() { return lag_; }

private:
    Station& visit_another(const RouteState& route);
    void hand_in();

    Random random_;
    TimePoint now_;
    Lag lag_;
    std::shared_ptr<Inbox> inbox_;
    const RouteState* last_route_ = nullptr;  // of this turn
    Station* last_station_ = nullptr;
    std::vector<std::shared_ptr<Instance>> released_;
    std::vector<Station*> visited_;
    std::vector<std::shared_ptr<const Generation>> pinned_;
    std::unordered_map<const UpstreamState*, Station> stations_;
    std::size_t sweep_at_ = 0;
};

}  // namespace stopbank::policy
