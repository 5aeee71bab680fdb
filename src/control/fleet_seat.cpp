#include "control/fleet_seat.hpp"

#include "control/log.hpp"
#include "fleet/agent.hpp"

namespace stopbank::control {

FleetSeat::FleetSeat(net::Loop& loop, Flags& flags, std::function<void()> on_joined)
    : loop_(loop), flags_(flags), on_joined_(std::move(on_joined)) {}

FleetSeat::~FleetSeat() = default;

void FleetSeat::join(const gateway::Generation& generation) {
    const config::Config& config = generation.config();
    if (!config.fleet) return;
    lease_ = generation.policy().lease();
    const auto on_renewal = [this](const std::optional<store::FlagValues>& flags, TimePoint asked) {
        loop_.post([this, flags, asked] {
            if (flags) flags_.follow(*flags, asked);
            if (lease_->ready() && !std::exchange(joined_, true)) on_joined_();
        });
    };
    agent_ = std::make_unique<fleet::Agent>(config.store, *config.fleet, lease_,
                                            fleet::Agent::Listeners{log_line, on_renewal});
}

void FleetSeat::on_serving() {
    if (lease_) lease_->enter(policy::Phase::serving, loop_.now());
}

void FleetSeat::on_succeeded() {
    if (lease_) lease_->enter(policy::Phase::retiring, loop_.now());
}

std::optional<fleet::View> FleetSeat::view(bool with_replicas) const {
    if (!agent_) return std::nullopt;
    return agent_->view(net::read_clock(), with_replicas);
}

void FleetSeat::forget(const std::string& replica, std::function<void(const fleet::Forgetting&)> done) {
    if (!agent_) return done({});
    // `done` is made and destroyed on this thread.
    auto kept = std::make_shared<decltype(done)>(std::move(done));
    agent_->forget(replica, [this, kept = std::move(kept)](const fleet::Forgetting& forgetting) {
        loop_.post([kept, forgetting] { std::exchange(*kept, nullptr)(forgetting); });
    });
}

bool same_seat(const std::optional<FleetSettings>& one, const std::optional<FleetSettings>& other) {
    if (!one || !other) return !one && !other;
    return one->name == other->name && one->replica == other->replica;
}

}  // namespace stopbank::control
