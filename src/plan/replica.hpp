#pragma once

// One simulated gateway: the real policies on one lane. Every generation of settings lives to the end of
// the run, because calls and permits point into them.

#include <cstdint>
#include <deque>
#include <optional>

#include "plan/clock.hpp"
#include "plan/scenario.hpp"
#include "stopbank/lane.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::plan {

class Replica final : Clock::Target {
public:
    Replica(Clock& clock, PolicySettings settings, const Scenario& scenario, std::uint64_t seed);

    [[nodiscard]] Lane& lane() { return lane_; }
    [[nodiscard]] const Policy& policy() const { return generations_.back(); }
    [[nodiscard]] Upstream& upstream(const Service& service) const;

    // Follows each event that touched one of its calls or permits.
    void end_turn();
    // Lists the instances that have started since it last looked.
    void discover();
    // Makes it an oracle until the services next change.
    void learn_the_truth(double slots_per_worker);

    // The index of an endpoint among its service's instances.
    static std::size_t instance_of(const Endpoint& endpoint);

private:
    void on_event(std::uint64_t tag) override;
    [[nodiscard]] std::size_t index_of(const Service& service) const;

    Clock& clock_;
    PolicySettings settings_;
    const Scenario& scenario_;
    std::deque<Policy> generations_;
    Lane lane_;
    std::vector<std::size_t> listed_;  // by service
    TimePoint alarm_ = never;
};

}  // namespace stopbank::plan
