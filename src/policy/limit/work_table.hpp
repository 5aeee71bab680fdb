#pragma once

// How much work a call is, going by its route and tenant. Only the ratios between kinds are learned: what
// slows all of them alike leaves the table unchanged. Names are hashed to a fixed number of cells, and those
// that share a cell are one kind with a wider spread.

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

namespace stopbank::policy {

class WorkTable {
public:
    // Notes a reply and returns its work. A kind that is still new is taken to be at `present_stretch`.
    double weigh(std::uint32_t route, std::uint32_t tenant, double latency, double present_stretch);

    // Learns from the replies noted, once there are enough. A queue adds the same wait to every kind, which
    // hides their ratios, so replies with more than `most_stretch` between them are dropped instead.
    void learn(double most_stretch);

private:
    struct Cell {
        float work = 0;
        float known_from = 0;  // replies
        float noted = 0;
        float noted_latency = 0;
    };

    struct RouteCells {
        Cell all;  // where a new tenant starts
        std::array<Cell, 64> tenants;
    };

    void note(Cell& cell, double latency, double present_stretch);

    std::array<std::unique_ptr<RouteCells>, 256> routes_;
    std::vector<Cell*> noted_cells_;
    double noted_ = 0;
    double noted_latency_ = 0;
    double noted_work_ = 0;
};

}  // namespace stopbank::policy
