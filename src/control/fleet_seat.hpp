#pragma once

// A node's place in its fleet, if it has one. Used on the control thread.

#include <functional>
#include <memory>
#include <optional>

#include "control/flags.hpp"
#include "fleet/view.hpp"
#include "net/loop.hpp"

namespace stopbank::fleet {
class Agent;
}

namespace stopbank::control {

class FleetSeat {
public:
    // `on_joined` is called once, when the node has shares to serve on.
    FleetSeat(net::Loop& loop, Flags& flags, std::function<void()> on_joined);
    // Says goodbye, with the work that is still under way.
    ~FleetSeat();

    // With the first generation.
    void join(const gateway::Generation& generation);
    [[nodiscard]] bool joining() const { return agent_ && !joined_; }
    void on_serving();
    // Another process has taken over, and with it the share that is kept for this replica's name.
    void on_succeeded();

    [[nodiscard]] std::optional<fleet::View> view(bool with_replicas) const;
    void forget(const std::string& replica, std::function<void(const fleet::Forgetting&)> done);

private:
    net::Loop& loop_;
    Flags& flags_;
    std::function<void()> on_joined_;
    bool joined_ = false;
    std::shared_ptr<policy::Lease> lease_;
    std::unique_ptr<fleet::Agent> agent_;
};

// Whether a reload may go from one to the other.
bool same_seat(const std::optional<FleetSettings>& one, const std::optional<FleetSettings>& other);

}  // namespace stopbank::control
