#pragma once

// The simulator's seam for durable jobs, which are kept and delivered by code above this layer.

#include <deque>

#include "plan/caller.hpp"

namespace stopbank::plan {

class Depot {
public:
    // All of it outlives the depot.
    struct Site {
        Clock& clock;
        Network& network;
        std::deque<Replica>& replicas;
    };

    virtual ~Depot() = default;

    // A job arrives now. The depot counts it in the tally, and later its end.
    virtual void submit(const Flow& flow, Replica& replica, Tally& tally) = 0;
};

}  // namespace stopbank::plan
