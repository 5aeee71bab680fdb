#include "policy/fair_queue.hpp"

#include <algorithm>

#include "policy/route_state.hpp"

namespace stopbank::policy {
namespace {

// Room in the queue is shared between classes as slot time is.
double weighted_size(const Flow& flow) {
    double size = flow.size;
    for (Tier tier = 0; tier < flow.line->tier(); ++tier) size *= class_share_ratio;
    return size;
}

}  // namespace

void FairQueue::push(Waiter& waiter, std::uint32_t held, TimePoint now) {
    const void* key = waiter.route->line_key();
    auto line = std::ranges::find_if(lines_, [&](const Line& each) { return each.is(key, waiter.tier); });
    if (line == lines_.end()) {
        // Empty lines stay for reuse until then.
        lines_.remove_if([](const Line& each) { return each.empty(); });
        line = lines_.emplace(lines_.end(), key, waiter.tier, clocks_[waiter.tier], bounds_);
    }
    line->push(waiter, held, now);
    ++count_;
    bytes_ += waiter.bytes;
}

void FairQueue::uncount(const Waiter& waiter) {
    --count_;
    bytes_ -= waiter.bytes;
}

void FairQueue::erase(Waiter& waiter) {
    uncount(waiter);
    waiter.flow->line->erase(waiter);
}

void FairQueue::serve(Waiter& waiter, std::uint32_t held) {
    for (int& grants : passed_over_) grants = std::min(grants + 1, class_share_ratio);
    passed_over_[waiter.flow->line->tier()] = 0;
    uncount(waiter);
    waiter.flow->line->serve(waiter, held);
}

void FairQueue::on_release(const RouteState& route, Tier tier, TenantId tenant, std::uint32_t held,
                           Duration slot_time) {
    for (Line& line : lines_) {
        const bool own = line.is(route.line_key(), tier);
        if (!line.empty()) line.on_release(tenant, held, own ? slot_time : Duration::zero());
    }
}

Waiter* FairQueue::surplus(Waiter& newcomer, TimePoint now) const {
    if (count_ <= bounds_.max_requests && bytes_ <= bounds_.max_bytes) return nullptr;
    if (newcomer.bytes > bounds_.max_bytes) return &newcomer;

    // However small the queue, a class that has been passed over for long gets one place in it.
    const Flow& own = *newcomer.flow;
    const bool owed = own.count == 1 && own.line->flows().size() == 1 &&
                      passed_over_[own.line->tier()] == class_share_ratio;
    const Flow* largest = nullptr;
    for (const Line& line : lines_) {
        if (line.empty() || (owed && &line == own.line)) continue;
        if (largest == nullptr || weighted_size(line.largest()) > weighted_size(*largest))
            largest = &line.largest();
    }
    if (largest == nullptr) return &newcomer;

    // Its last in line: the oldest once newer ones go first, and until then the newest.
    if (largest->line->is_stale(*largest->waiters.oldest, now)) return largest->waiters.oldest;
    return !owed && weighted_size(own) >= weighted_size(*largest) ? &newcomer : largest->waiters.newest;
}

}  // namespace stopbank::policy
