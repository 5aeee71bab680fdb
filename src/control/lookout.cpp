#include "control/lookout.hpp"

#include <malloc.h>

#include "admin/recent.hpp"
#include "control/log.hpp"

namespace stopbank::control {
namespace {

// The workers count their own memory as they go. This only has to follow the rest of the control group.
constexpr Duration look_interval = std::chrono::milliseconds(100);
// The same few seconds that /status explains.
constexpr auto looks_kept =
    static_cast<std::size_t>(admin::Recent::period / look_interval) * admin::Recent::periods_kept;
// Less is not worth the pause, nor the faults that bring the pages back.
constexpr std::int64_t least_returned = std::int64_t{4} << 20U;
constexpr int largest_kept_block = 2 << 20;  // above any socket's buffer
constexpr Duration return_interval = std::chrono::seconds(2);

template <class Value>
void keep_latest(std::deque<Value>& values, const Value& latest) {
    values.push_back(latest);
    if (values.size() > looks_kept) values.pop_front();
}

}  // namespace

Lookout::Lookout(net::Loop& loop, MemoryAllowance& allowance, gateway::Crew& crew, gateway::ReplyCache& cache)
    : loop_(loop),
      allowance_(allowance),
      crew_(crew),
      cache_(cache),
      timer_(loop, [this] { look(); }),
      counts_(1),
      closed_(1) {
    // Left to itself, the C library raises both, and each thread then keeps up to 64 MiB that no trim
    // reaches.
    mallopt(M_MMAP_THRESHOLD, largest_kept_block);
    mallopt(M_TRIM_THRESHOLD, largest_kept_block);
    // For the registries, which are asked before the gateway serves.
    allowance_.settle(net::heap::bytes());
    set_budget();
}

void Lookout::configure(const config::Limits& limits) {
    max_memory_ = limits.max_memory;
    if (!heap_at_rest_) {
        heap_at_rest_ = net::heap::bytes();
        allowance_.settle(*heap_at_rest_);
    }
    look();
}

void Lookout::look() {
    timer_.set(loop_.now() + look_interval);
    set_budget();
    // A worker whose callers have all stalled has nothing else to wake it.
    if (crew_.reserves().short_of_memory()) crew_.wake();
    return_free_memory();
    keep_latest(counts_, crew_.reserves().refusals());
    keep_latest(closed_, crew_.reserves().closed());
    log_shortages();
}

void Lookout::set_budget() {
    reading_ = allowance_.read();
    if (max_memory_ && std::cmp_less(*max_memory_, reading_.bytes))
        reading_ = {static_cast<std::int64_t>(*max_memory_), "limits.max_memory"};
    const policy::MemoryBudget budget(reading_.bytes, heap_at_rest_.value_or(0));
    crew_.reserves().set_budget(budget);
    cache_.set_ceiling(static_cast<std::uint64_t>(budget.for_caches()));
}

// What one worker has freed is of no use to another until the kernel has it back.
void Lookout::return_free_memory() {
    const std::int64_t heap = net::heap::bytes();
    const bool due = loop_.now() >= next_return_;
    const bool much_used = heap > reading_.bytes / 4;
    if (!due && !much_used) return;
    if (due) next_return_ = loop_.now() + return_interval;
    const std::int64_t slack = allowance_.anonymous() - heap;
    least_slack_ = std::min(least_slack_, slack);
    const bool much_freed = due && slack - least_slack_ > std::max(least_returned, heap);
    const bool pressed = much_used && slack > reading_.bytes / 5;
    if (!much_freed && !pressed) return;
    malloc_trim(0);
    least_slack_ = allowance_.anonymous() - net::heap::bytes();
}

void Lookout::log_shortages() {
    const admin::ReservesView now = view();
    for (std::size_t index = 0; index < logged_.size(); ++index) {
        const auto shortage = static_cast<Shortage>(index);
        const bool of_memory = shortage == Shortage::memory;
        const bool lacking = now.refused_lately[index] > 0 || (of_memory && closed_.back() > closed_.front());
        if (std::exchange(logged_[index], lacking) == lacking) continue;
        if (!lacking) {
            log("the gateway is no longer short of {}", in_words(shortage));
        } else if (of_memory) {
            log("the gateway is short of memory, and is shedding work; {} leaves it {} MiB", reading_.source,
                std::max<std::int64_t>(reading_.bytes, 0) >> 20U);
        } else {
            log("the gateway is short of {}, and is shedding work", in_words(shortage));
        }
    }
}

admin::ReservesView Lookout::view() const {
    admin::ReservesView view{.memory_used = net::heap::bytes(),
                             .memory_allowed = std::max<std::int64_t>(reading_.bytes, 0),
                             .memory_source = reading_.source,
                             .lag = crew_.lag(),
                             .refused = crew_.reserves().refusals(),
                             .closed = crew_.reserves().closed()};
    std::ranges::transform(view.refused, counts_.front(), view.refused_lately.begin(), std::minus());
    return view;
}

}  // namespace stopbank::control
