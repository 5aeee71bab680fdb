#include "policy/line.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "policy/route_state.hpp"

namespace stopbank::policy {
namespace {

// Enough waiters to ride out a lull in arrivals, and few enough to stay in the processor's cache.
constexpr double shortest_flow = 128;
// Arrivals for each grant. With fewer, a deep queue is of use when the limit or the load swings.
constexpr std::int64_t flood_ratio = 4;

Duration patience(const Waiter& waiter) {
    return waiter.give_up_at - waiter.since;
}

}  // namespace

bool Line::goes_before(const Flow& one, const Flow& other) {
    return std::tie(one.rank, one.served, one.turn) < std::tie(other.rank, other.served, other.turn);
}

bool Line::is_larger(const Flow& one, const Flow& other) {
    return one.size != other.size ? one.size > other.size
                                  : one.waiters.oldest->since < other.waiters.oldest->since;
}

// A tenth of the time that it may wait; but any queue at all can take one attempt's time to move. That is the
// line's average, or dear calls would outlast cheap ones at its head, and be served more often.
Duration Line::staleness(const Waiter& waiter) const {
    const Duration work = empty() ? waiter.work : from_seconds(work_s_ / count_);
    return std::max(patience(waiter) / 10, std::min(work, patience(waiter) / 2));
}

bool Line::is_stale(const Waiter& waiter, TimePoint now) const {
    return !waiter.background() && now - waiter.since > staleness(waiter);
}

bool Line::is_standing(const Flow& flow, TimePoint now) const {
    return flow.size_when_cut > 0 || is_stale(*flow.waiters.oldest, now);
}

bool Line::standing(TimePoint now) const {
    return !empty() && is_standing(largest(), now);
}

void Line::resize(Flow& flow) const {
    const double items = flow.count / std::max(1.0, static_cast<double>(bounds_.max_requests));
    const double bytes =
        static_cast<double>(flow.bytes) / std::max(1.0, static_cast<double>(bounds_.max_bytes));
    flow.size = std::max(std::max(items, bytes) / flow.weight, flow.size_when_cut);
}

void Line::push(Waiter& waiter, std::uint32_t held, TimePoint now) {
    note_arrival(waiter, now);
    const auto [place, fresh] = flows_.try_emplace(waiter.tenant);
    Flow& flow = place->second;
    if (fresh) {
        ++turns_;
        flow = {.line = this,
                .weight = waiter.route->weight_of(waiter.tenant_name),
                .served = clock_,
                .turn = standing(now) ? -turns_ : turns_};
    }
    waiter.flow = &flow;
    flow.waiters.push(waiter);
    ++flow.count;
    flow.bytes += waiter.bytes;
    flow.rank = std::floor(held / flow.weight);
    resize(flow);
    ++count_;
    work_s_ += to_seconds(waiter.work);
    if (fresh) {
        by_turn_.insert(flow);
        by_size_.insert(flow);
    } else {
        by_turn_.update(flow);
        by_size_.update(flow);
    }
}

void Line::erase(Waiter& waiter) {
    Flow& flow = *waiter.flow;
    work_s_ = --count_ == 0 ? 0 : work_s_ - to_seconds(waiter.work);
    if (--flow.count == 0) {
        by_turn_.erase(flow);
        by_size_.erase(flow);
        flows_.erase(waiter.tenant);
        return;
    }
    flow.waiters.erase(waiter);
    flow.bytes -= waiter.bytes;
    resize(flow);
    by_size_.update(flow);
}

void Line::serve(Waiter& waiter, std::uint32_t held) {
    Flow& flow = *waiter.flow;
    ++grants_;
    clock_ = std::max(clock_, flow.served);
    flow.rank = std::floor(held / flow.weight);
    flow.turn = ++turns_;
    by_turn_.update(flow);
    erase(waiter);
}

void Line::on_release(TenantId tenant, std::uint32_t held, Duration slot_time) {
    const auto place = flows_.find(tenant);
    if (place == flows_.end()) return;
    Flow& flow = place->second;
    flow.rank = std::floor(held / flow.weight);
    flow.served += to_seconds(slot_time) / flow.weight;
    by_turn_.update(flow);
}

Waiter& Line::next(TimePoint now) const {
    const Flow& flow = by_turn_.top();
    return is_standing(flow, now) ? *flow.waiters.newest : *flow.waiters.oldest;
}

void Line::note_arrival(const Waiter& waiter, TimePoint now) {
    if (empty() || now >= period_ends_) {
        const Duration period = staleness(empty() ? waiter : *largest().waiters.oldest);
        const bool rising = !empty() && arrivals_ > grants_ && now < period_ends_ + period;
        if (!rising) rising_since_ = now;
        flooded_ = rising && arrivals_ > flood_ratio * grants_;
        period_ends_ = now + period;
        arrivals_ = grants_ = 0;
    }
    ++arrivals_;
}

// Counts only those that are sure to go first: the rest of its flow, and one from each other flow, but for
// the few that rank lower by holding slots.
bool Line::out_of_reach(const Waiter& waiter, double slots, TimePoint now) const {
    const double other_flows = std::max(0.0, static_cast<double>(flows_.size() - 1) - slots);
    const double rounds = std::floor((waiter.flow->count - 1 + other_flows) / slots);
    return rounds * work_s_ / count_ > std::max(0.0, to_seconds(waiter.give_up_at - now));
}

Waiter* Line::excess(Flow& flow, double slots, TimePoint now) {
    if (flow.size_when_cut == 0) return nullptr;
    if (!flooded_) {
        flow.size_when_cut = 0;
        resize(flow);
        by_size_.update(flow);
    }
    const bool cut = flow.size_when_cut > 0 && now < flow.short_until;
    return cut && flow.count > std::max(2 * slots, shortest_flow) ? flow.waiters.oldest : nullptr;
}

Waiter* Line::doomed(Waiter& newcomer, double slots, TimePoint now) {
    if (Waiter* waiter = excess(*newcomer.flow, slots, now)) return waiter;
    if (!standing(now)) {
        const bool last_in_line = newcomer.flow->count > 1 || newcomer.flow->turn > 0;
        return last_in_line && out_of_reach(newcomer, slots, now) ? &newcomer : nullptr;
    }
    // Newer ones go first, so an overload that has already outlasted its patience will bury it.
    Flow& flow = largest();
    Waiter& oldest = *flow.waiters.oldest;
    if (!is_stale(oldest, now)) return nullptr;
    const Duration lasted = now - rising_since_;
    if (lasted <= patience(oldest)) return out_of_reach(oldest, slots, now) ? &oldest : nullptr;
    if (flooded_) {
        // Not for ever, since callers that come straight back from a refusal look like a flood too.
        flow.short_until = now + lasted;
        flow.size_when_cut = flow.size;
    }
    return &oldest;
}

}  // namespace stopbank::policy
