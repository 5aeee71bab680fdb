#include "policy/breaker.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

namespace stopbank::policy {
namespace {

// Failures that are spread over more tenants than this are the upstream's own.
constexpr std::size_t most_culprits = 4;
constexpr std::size_t most_quarantines = 32;
// A tenant that has not come back to probe for this long is forgotten.
constexpr Duration quarantine_memory = std::chrono::minutes(1);
// In a large pool, failures on this many endpoints stand for all of them.
constexpr std::uint32_t endpoint_sample = 12;

}  // namespace

std::optional<BreakerRules> breaker_rules(const BreakerSettings& settings, Duration deadline) {
    if (std::holds_alternative<NoBreaker>(settings)) return std::nullopt;
    if (const auto* written = std::get_if<ThresholdBreaker>(&settings)) return BreakerRules{*written};
    // A service that fails half of its calls trips this less than once in a million windows.
    return BreakerRules{{.window = std::uint32_t{50},
                         .min_calls = 30,
                         .failure_rate = 0.95,
                         .open_for = std::min<Duration>(std::chrono::milliseconds(500), deadline / 2),
                         .probes = 1,
                         .on = {.statuses = status_set({502, 503, 504})}},
                        true};
}

Breaker::Breaker(const BreakerRules& rules) : context_{rules}, window_(rules.window) {}

void Breaker::set_rules(const BreakerRules& rules) {
    const std::lock_guard lock(mutex_);
    if (rules == context_.rules && rules.cautious == context_.rules.cautious) return;
    context_.rules = rules;
    clear_window();
}

Circuit& Breaker::circuit_of(TenantId tenant) {
    const auto own = std::ranges::find(quarantines_, tenant, &Quarantine::tenant);
    return own == quarantines_.end() ? shared_ : own->circuit;
}

Passage Breaker::admit_guarded(TenantId tenant, TimePoint due, TimePoint now, Random& random) {
    const std::lock_guard lock(mutex_);
    Passage passage = circuit_of(tenant).admit(context_, due, now, random);
    if (passage.pass.kind == BreakerPass::Kind::ordinary) {
        passage.pass.generation = epoch_;
        publish(now);
    }
    return passage;
}

void Breaker::report(BreakerPass pass, TenantId tenant, const Outcome& outcome, TimePoint now,
                     Random& random) {
    const bool bad = outcome.failed || outcome.slow;
    const bool probe = pass.kind == BreakerPass::Kind::probe;
    if (!probe && !bad && now < fold_at_.load() && (guarded_ & bit_of(tenant)) == 0) {
        if (pass.generation != epoch_) return;
        last_success_.store(tenant, std::memory_order_relaxed);
        ++successes_;
        return;
    }

    const std::lock_guard lock(mutex_);
    Circuit& circuit = circuit_of(tenant);
    if (probe && bad) {
        circuit.on_probe_failed(context_, pass, now, random);
    } else if (probe) {
        circuit.on_probe_passed(context_, pass, outcome.took, now);
    } else if (pass.generation == epoch_ && circuit.state(now) == BreakerState::closed) {
        if (!bad) circuit.on_success();
        count(tenant, outcome, now);
        if (should_trip(outcome.endpoints)) trip(now, random);
    }
    publish(now);
}

void Breaker::drop(BreakerPass pass, TenantId tenant) {
    if (pass.kind != BreakerPass::Kind::probe) return;
    const std::lock_guard lock(mutex_);
    circuit_of(tenant).on_probe_dropped(pass);
}

void Breaker::count(TenantId tenant, const Outcome& outcome, TimePoint now) {
    const std::uint64_t successes = successes_.exchange(0);
    window_.add_good(successes);
    window_.move_to(now);
    window_.add(outcome.failed, outcome.slow);

    const bool bad = outcome.failed || outcome.slow;
    if (successes > 0 || !bad) {
        succeeded_since_bad_call_ = true;
        failing_ = 0;
    }
    if (!bad) return last_success_.store(tenant, std::memory_order_relaxed);
    failing_ |= outcome.tried;
    std::shift_right(bad_calls_.begin(), bad_calls_.end(), 1);
    bad_calls_.front() = {tenant, std::exchange(succeeded_since_bad_call_, false) ? last_success_.load() : 0};
}

bool Breaker::should_trip(std::uint32_t endpoints) const {
    const BreakerRules& rules = context_.rules;
    const Tally& tally = window_.tally();
    if (tally.calls < rules.min_calls) return false;
    const auto failing = static_cast<std::uint32_t>(std::popcount(failing_));
    if (rules.cautious && failing < std::min(endpoints, endpoint_sample)) return false;
    const auto reaches = [&](std::uint64_t count, double rate) {
        return count > 0 && static_cast<double>(count) / static_cast<double>(tally.calls) >= rate;
    };
    return reaches(tally.failed, rules.failure_rate) || reaches(tally.slow, rules.slow_rate);
}

// The tenants to open for, or none if it is everyone. One tenant with three quarters of the bad calls
// proves nothing about the others; a few need a witness, a tenant that succeeded meanwhile and did not fail.
std::vector<TenantId> Breaker::culprits() const {
    const Tally& tally = window_.tally();
    const std::size_t in_window = std::max(tally.failed, tally.slow);
    const auto recent = std::span(bad_calls_).first(std::min(in_window, bad_calls_.size()));
    std::vector<TenantId> tenants;
    const auto listed = [&](TenantId tenant) { return std::ranges::contains(tenants, tenant); };
    for (const BadCall& call : recent) {
        if (4 * std::ranges::count(recent, call.tenant, &BadCall::tenant) >= 3 * std::ssize(recent))
            return {call.tenant};
        if (!listed(call.tenant)) tenants.push_back(call.tenant);
    }
    // What came before the first bad call is no witness of the trouble.
    const bool witnessed = std::any_of(recent.begin(), recent.end() - 1, [&](const BadCall& call) {
        return call.witness != 0 && !listed(call.witness);
    });
    if (!witnessed || tenants.size() > most_culprits) tenants.clear();
    return tenants;
}

void Breaker::trip(TimePoint now, Random& random) {
    const std::vector<TenantId> tenants = culprits();
    if (tenants.empty() || quarantines_.size() + tenants.size() > most_quarantines) {
        quarantines_.clear();
        shared_.open(context_, now, random);
    } else {
        for (const TenantId tenant : tenants) {
            if (&circuit_of(tenant) == &shared_) quarantines_.push_back({tenant});
            circuit_of(tenant).open(context_, now, random);
        }
    }
    clear_window();
}

void Breaker::clear_window() {
    ++epoch_;
    window_ = FailureWindow(context_.rules.window);
    fold_at_ = TimePoint::min();
    successes_ = 0;
    last_success_ = 0;
    failing_ = 0;
}

void Breaker::publish(TimePoint now) {
    std::erase_if(quarantines_, [&](const Quarantine& quarantine) {
        return quarantine.circuit.at_rest(now) || quarantine.circuit.probe_at() < now - quarantine_memory;
    });
    std::uint64_t guarded = shared_.at_rest(now) ? 0 : ~std::uint64_t{0};
    for (const Quarantine& quarantine : quarantines_) guarded |= bit_of(quarantine.tenant);
    guarded_ = guarded;

    // A success can trip the window only by completing its minimum sample.
    const Tally& tally = window_.tally();
    const bool could_trip = tally.calls < context_.rules.min_calls && tally.failed + tally.slow > 0;
    fold_at_ = could_trip ? TimePoint::min() : window_.steady_until();
}

void Breaker::share_probes(std::uint32_t share) {
    const std::lock_guard lock(mutex_);
    context_.probe_share = share;
}

std::optional<Breaker::Probing> Breaker::probing() const {
    if (guarded_ == 0) return std::nullopt;
    const std::lock_guard lock(mutex_);
    bool tripped = shared_.probe_at() != never;
    Probing probing{shared_.probes_out(), context_.probe_asked_at};
    for (const Quarantine& quarantine : quarantines_) {
        tripped = tripped || quarantine.circuit.probe_at() != never;
        probing.out += quarantine.circuit.probes_out();
    }
    return tripped ? std::optional(probing) : std::nullopt;
}

// Open for some tenants counts as open until another tenant is seen to succeed.
void Breaker::describe(RouteStatus& status, TimePoint now) const {
    const std::lock_guard lock(mutex_);
    status.breaker = shared_.state(now);
    status.breaker_openings = context_.openings;
    if (last_success_ != 0) return;
    for (const Quarantine& quarantine : quarantines_) {
        if (status.breaker == BreakerState::closed) status.breaker = quarantine.circuit.state(now);
    }
}

}  // namespace stopbank::policy
