#include <algorithm>
#include <utility>

#include "policy/lane_state.hpp"
#include "stopbank/call.hpp"

namespace stopbank {
namespace policy {

LaneState::LaneState(std::uint64_t seed, std::function<void()> wake)
    : random_(seed), inbox_(std::make_shared<Inbox>(std::move(wake))) {}

LaneState::~LaneState() {
    inbox_->close();
}

Station& LaneState::visit_another(const RouteState& route) {
    const Generation* generation = &route.generation();
    if (std::ranges::none_of(pinned_, [&](const auto& pin) { return pin.get() == generation; })) {
        pinned_.push_back(generation->shared_from_this());
    }
    if (stations_.size() > sweep_at_) {
        std::erase_if(stations_, [](const auto& entry) { return entry.second.owner.expired(); });
        sweep_at_ = 2 * stations_.size();
    }
    Station& station = stations_[route.upstream().get()];
    if (station.upstream == nullptr)
        station = {.owner = route.upstream(), .upstream = route.upstream().get()};
    if (!std::exchange(station.visited, true)) visited_.push_back(&station);
    last_route_ = &route;
    last_station_ = &station;
    return station;
}

void LaneState::hand_in() {
    for (Station* station : visited_) {
        station->visited = false;
        station->batch.explained = lag_.explains_since(now_);
        station->upstream->learn(station->batch, actor(), random_);
    }
    visited_.clear();
    last_route_ = nullptr;
    released_.clear();
    pinned_.clear();
}

TimePoint LaneState::run(TimePoint now) {
    // Other threads could refill the inbox for ever, and this one has sockets to look after.
    constexpr int most_calls = 4096;
    now_ = now;
    for (int calls = 0; calls < most_calls;) {
        hand_in();
        const int before = calls;
        for (Waiter* waiter = nullptr; calls < most_calls && (waiter = inbox_->take()) != nullptr; ++calls) {
            waiter->call->owner_.on_call_ready();
        }
        if (calls == before) return never;
    }
    return now;
}

}  // namespace policy

Lane::Lane(std::uint64_t seed, std::function<void()> wake)
    : state_(std::make_unique<policy::LaneState>(seed, std::move(wake))) {}
Lane::Lane(Lane&&) noexcept = default;
Lane::~Lane() = default;

void Lane::begin_turn(TimePoint now, Duration waited, bool rested) {
    state_->lag().note(now, waited, rested);
}

void Lane::continue_turn(TimePoint now) {
    state_->lag().note_progress(now);
}

bool Lane::lagged(TimePoint since, TimePoint now) const {
    return state_->lag().clouds(since, now - since);
}

TimePoint Lane::run(TimePoint now) {
    return state_->run(now);
}

Random& Lane::random() {
    return state_->random();
}

}  // namespace stopbank
