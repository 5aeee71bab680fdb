#include "policy/limit/work_table.hpp"

#include <algorithm>
#include <cmath>

namespace stopbank::policy {
namespace {

// In replies.
constexpr float new_until = 12;
constexpr double memory = 400;
constexpr double batch = 32;

// Fibonacci hashing, as the low bits of similar names may agree.
std::size_t place(std::uint32_t hash, std::size_t places) {
    return std::uint64_t{static_cast<std::uint32_t>(hash * 0x9e3779b1U)} * places >> 32U;
}

}  // namespace

double WorkTable::weigh(std::uint32_t route, std::uint32_t tenant, double latency, double present_stretch) {
    std::unique_ptr<RouteCells>& cells = routes_[place(route, routes_.size())];
    if (!cells) {
        cells = std::make_unique<RouteCells>();
        noted_cells_.reserve(noted_cells_.capacity() + cells->tenants.size() + 1);
    }
    Cell& cell = cells->tenants[place(tenant, cells->tenants.size())];
    if (cell.known_from == 0)
        cell = {.work = cells->all.work, .known_from = std::min(1.0F, cells->all.known_from)};
    note(cells->all, latency, present_stretch);
    note(cell, latency, present_stretch);
    noted_ += 1;
    noted_latency_ += latency;
    noted_work_ += cell.work;
    return cell.work;
}

void WorkTable::note(Cell& cell, double latency, double present_stretch) {
    if (cell.known_from < new_until) {
        cell.work += (static_cast<float>(latency / present_stretch) - cell.work) / ++cell.known_from;
        return;
    }
    if (cell.noted == 0) noted_cells_.push_back(&cell);
    cell.noted += 1;
    cell.noted_latency += static_cast<float>(latency);
}

void WorkTable::learn(double most_stretch) {
    if (noted_ < batch) return;
    const auto stretch = static_cast<float>(noted_latency_ / noted_work_);
    // One weight for all keeps the total the same.
    const auto weight = static_cast<float>(noted_ / (noted_ + memory));
    for (Cell* cell : noted_cells_) {
        if (stretch <= most_stretch) {
            cell->work = std::lerp(cell->work, cell->noted_latency / cell->noted / stretch, weight);
        }
        cell->noted = cell->noted_latency = 0;
    }
    noted_cells_.clear();
    noted_ = noted_latency_ = noted_work_ = 0;
}

}  // namespace stopbank::policy
