#pragma once

// Watches the gateway's own resources from the control thread: keeps the workers' memory budget in step with
// the allowance, hands freed memory back to the kernel, and logs when a shortage begins and ends.

#include <deque>
#include <optional>

#include "admin/controls.hpp"
#include "control/memory_allowance.hpp"
#include "gateway/crew.hpp"

namespace stopbank::control {

class Lookout {
public:
    Lookout(net::Loop& loop, MemoryAllowance& allowance, gateway::Crew& crew, gateway::ReplyCache& cache);

    // As each configuration goes into force.
    void configure(const config::Limits& limits);
    [[nodiscard]] admin::ReservesView view() const;

private:
    void look();
    void set_budget();
    void return_free_memory();
    void log_shortages();

    net::Loop& loop_;
    MemoryAllowance& allowance_;
    gateway::Crew& crew_;
    gateway::ReplyCache& cache_;
    net::Timer timer_;
    std::optional<std::uint64_t> max_memory_;
    std::optional<std::int64_t> heap_at_rest_;  // absent until the gateway serves
    MemoryAllowance::Reading reading_;
    std::int64_t least_slack_ = 0;  // resident but not allocated, since memory was last handed back
    TimePoint next_return_;
    std::deque<gateway::Reserves::Counts> counts_;  // at each of the last looks, the oldest first
    std::deque<std::uint64_t> closed_;              // likewise
    std::array<bool, shortage_names.size()> logged_{};
};

}  // namespace stopbank::control
