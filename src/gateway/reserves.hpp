#pragma once

// The gateway's own resources, as all its threads see them. The control thread sets the budget; the workers
// count what the shortages cost.

#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include "net/heap.hpp"
#include "policy/memory_budget.hpp"
#include "stopbank/refusal.hpp"

namespace stopbank::gateway {

class Reserves {
public:
    using Counts = std::array<std::uint64_t, shortage_names.size()>;

    void set_budget(const policy::MemoryBudget& budget) {
        const std::lock_guard lock(mutex_);
        budget_ = budget;
        short_above_ = budget.short_above();
        net::heap::alarm_above(budget.short_above());
    }
    [[nodiscard]] policy::MemoryBudget budget() const {
        const std::lock_guard lock(mutex_);
        return budget_;
    }
    [[nodiscard]] bool short_of_memory() const {
        return net::heap::bytes() > short_above_.load(std::memory_order_relaxed);
    }
    [[nodiscard]] bool out_of_memory() const {
        return short_of_memory() && net::heap::bytes() > budget().exhausted_above();
    }

    void count_refusal(Shortage shortage) { ++refusals_[std::to_underlying(shortage)]; }
    void count_closed(std::size_t connections) { closed_ += connections; }
    [[nodiscard]] Counts refusals() const {
        Counts counts{};
        std::ranges::copy(refusals_, counts.begin());
        return counts;
    }
    [[nodiscard]] std::uint64_t closed() const { return closed_; }

private:
    std::atomic<std::int64_t> short_above_ = policy::MemoryBudget().short_above();
    alignas(64) mutable std::mutex mutex_;
    policy::MemoryBudget budget_;
    std::array<std::atomic<std::uint64_t>, shortage_names.size()> refusals_{};
    std::atomic<std::uint64_t> closed_ = 0;
};

}  // namespace stopbank::gateway
