#include "policy/circuit.hpp"

#include <algorithm>
#include <cmath>

namespace stopbank::policy {
namespace {

// The cautious breaker's period grows by half with each repeat, to about five times the first.
constexpr double repeat_growth = 1.5;
constexpr std::uint32_t most_repeats = 4;
// Traffic may double in each round, so this many take it up a thousandfold.
constexpr int ramp_rounds = 10;
// So few at once are no crowd.
constexpr double first_allowance = 8;

}  // namespace

Duration Circuit::open_period(const BreakerRules& rules, Random& random) const {
    if (!rules.cautious) return rules.open_for;
    const double growth = std::pow(repeat_growth, std::min(repeats_, most_repeats));
    return from_seconds(to_seconds(rules.open_for) * growth * random.between(0.75, 1.25));
}

void Circuit::open(CircuitContext& context, TimePoint now, Random& random) {
    repeats_ = at_rest(now) ? 0 : repeats_ + 1;
    state_ =
        Tripped{.probe_at = now + open_period(context.rules, random), .generation = ++context.generations};
    ++context.openings;
}

Passage Circuit::admit(CircuitContext& context, TimePoint due, TimePoint now, Random& random) {
    if (auto* closed = std::get_if<Closed>(&state_)) {
        Passage passage{.pass = {.kind = BreakerPass::Kind::ordinary}};
        if (now < closed->ramp_ends && ++closed->admitted > closed->allowed) {
            const double rounds = std::log2(closed->admitted / closed->allowed) + random.fraction();
            passage.wait = from_seconds(rounds * to_seconds(closed->round));
        }
        return passage;
    }

    auto& tripped = std::get<Tripped>(state_);
    if (now < tripped.probe_at) return {.wait = tripped.probe_at - now};
    context.probe_asked_at = now;
    if (context.probe_share == 0U) return {};
    const bool share_used = context.probe_share && tripped.out >= *context.probe_share;
    if (context.rules.cautious) {
        tripped.probe_at = now + open_period(context.rules, random);
    } else if (share_used || (tripped.out > 0 && tripped.out + tripped.passed >= context.rules.probes)) {
        if (now <= tripped.probes_expire) return {};
        open(context, now, random);
        return {.wait = context.rules.open_for};
    }
    ++tripped.out;
    tripped.probes_expire = std::max(tripped.probes_expire, due);
    return {.pass = {tripped.generation, BreakerPass::Kind::probe}};
}

Circuit::Tripped* Circuit::awaiting(BreakerPass pass) {
    auto* tripped = std::get_if<Tripped>(&state_);
    return tripped != nullptr && tripped->generation == pass.generation ? tripped : nullptr;
}

void Circuit::on_probe_passed(const CircuitContext& context, BreakerPass pass, Duration took, TimePoint now) {
    Tripped* tripped = awaiting(pass);
    if (tripped == nullptr) return;
    --tripped->out;
    if (++tripped->passed < context.rules.probes) return;
    state_ = Closed{.ramp_ends = now + ramp_rounds * took,
                    .round = took,
                    .allowed = std::max(first_allowance, 2.0 * context.rules.probes)};
}

void Circuit::on_probe_failed(CircuitContext& context, BreakerPass pass, TimePoint now, Random& random) {
    Tripped* tripped = awaiting(pass);
    if (tripped == nullptr) return;
    if (!context.rules.cautious) return open(context, now, random);
    --tripped->out;
    ++repeats_;
}

void Circuit::on_probe_dropped(BreakerPass pass) {
    if (Tripped* tripped = awaiting(pass)) --tripped->out;
}

void Circuit::on_success() {
    // It makes room for its successor and for one more.
    if (auto* closed = std::get_if<Closed>(&state_)) closed->allowed += 2;
}

BreakerState Circuit::state(TimePoint now) const {
    const auto* tripped = std::get_if<Tripped>(&state_);
    if (tripped == nullptr) return BreakerState::closed;
    return now < tripped->probe_at && tripped->out == 0 ? BreakerState::open : BreakerState::half_open;
}

bool Circuit::at_rest(TimePoint now) const {
    const auto* closed = std::get_if<Closed>(&state_);
    return closed != nullptr && now >= closed->ramp_ends;
}

std::uint32_t Circuit::probes_out() const {
    const auto* tripped = std::get_if<Tripped>(&state_);
    return tripped != nullptr ? tripped->out : 0;
}

TimePoint Circuit::probe_at() const {
    const auto* tripped = std::get_if<Tripped>(&state_);
    return tripped != nullptr ? tripped->probe_at : never;
}

}  // namespace stopbank::policy
