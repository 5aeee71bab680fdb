#pragma once

// Picks the endpoint with the fewest outstanding attempts for its weight: exactly among a few, and the best
// of three random draws among many. An endpoint that fails fast or has just started looks idle, so those are
// rationed: they compete only when a lottery by weight and ration draws them.

#include <cstdint>
#include <memory>
#include <vector>

#include "policy/instance.hpp"
#include "stopbank/random.hpp"

namespace stopbank::policy {

// A snapshot of an upstream's usable endpoints. It never changes once it is shared.
class Roster {
public:
    using Choice = const std::shared_ptr<Instance>*;

    void add(std::shared_ptr<Instance> instance, std::uint32_t weight, bool ejected);

    // Prefers one that is not tried, then one that is not unreachable. Null only if there is none at all.
    [[nodiscard]] Choice pick(EndpointMask tried, EndpointMask unreachable, Random& random) const;
    // The endpoint at that place in its upstream's list, if it is serving in full and has nothing to do.
    [[nodiscard]] Choice idle_at(std::uint32_t position) const;
    [[nodiscard]] bool has_other_than(EndpointMask endpoints) const { return (all_ & ~endpoints) != 0; }
    [[nodiscard]] std::size_t serving() const { return serving_.size(); }

private:
    struct Seat {
        std::shared_ptr<Instance> instance;
        double weight = 1;
        double weight_so_far = 0;  // its own included

        [[nodiscard]] double load() const { return instance->outstanding / weight; }
    };
    class Contest;

    [[nodiscard]] const Seat* pick_serving(EndpointMask avoid, Random& random) const;
    [[nodiscard]] const Seat* lottery(EndpointMask avoid, Random& random) const;
    [[nodiscard]] const Seat& draw(Random& random) const;

    std::vector<Seat> serving_;
    std::vector<Seat> ejected_;                    // the last resort
    std::vector<std::uint32_t> seat_by_position_;  // past the end of `serving_` for one that is not in it
    EndpointMask all_ = 0;
    bool equal_weights_ = true;
};

}  // namespace stopbank::policy
