#pragma once

// The breaker of one route and upstream. It sees one outcome per call, and is exact across threads.
//
// While it is closed, admitting a call and counting a success take no lock: successes pile up in a counter,
// which is folded into the window before anything else is added. When the window trips and the failures
// belong to a few tenants, it opens for those tenants alone, each with a circuit of its own.

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "policy/circuit.hpp"
#include "policy/failure_window.hpp"

namespace stopbank::policy {

// Absent when the breaker is off.
std::optional<BreakerRules> breaker_rules(const BreakerSettings& settings, Duration deadline);

class Breaker {
public:
    struct Outcome {
        bool failed = false;
        bool slow = false;
        Duration took{};
        EndpointMask tried = 0;
        std::uint32_t endpoints = 1;  // that the upstream has
    };

    explicit Breaker(const BreakerRules& rules);
    // An open breaker stays open; the window starts afresh if the rules differ.
    void set_rules(const BreakerRules& rules);

    [[nodiscard]] Passage admit(TenantId tenant, TimePoint due, TimePoint now, Random& random) {
        if ((guarded_.load() & bit_of(tenant)) == 0) return {.pass = {epoch_, BreakerPass::Kind::ordinary}};
        return admit_guarded(tenant, due, now, random);
    }
    void report(BreakerPass pass, TenantId tenant, const Outcome& outcome, TimePoint now, Random& random);
    // The call ended without showing anything about the upstream.
    void drop(BreakerPass pass, TenantId tenant);

    void describe(RouteStatus& status, TimePoint now) const;

    // For a fleet, which shares the probes.
    struct Probing {
        std::uint32_t out = 0;
        TimePoint asked_at;
    };
    void share_probes(std::uint32_t share);
    // Absent while no circuit has tripped.
    [[nodiscard]] std::optional<Probing> probing() const;

private:
    struct Quarantine {
        TenantId tenant = 0;
        Circuit circuit;
    };
    struct BadCall {
        TenantId tenant = 0;
        TenantId witness = 0;  // who succeeded between the last bad call and this one
    };

    static std::uint64_t bit_of(TenantId tenant) { return std::uint64_t{1} << tenant % 64; }

    Passage admit_guarded(TenantId tenant, TimePoint due, TimePoint now, Random& random);
    void count(TenantId tenant, const Outcome& outcome, TimePoint now);
    [[nodiscard]] bool should_trip(std::uint32_t endpoints) const;
    [[nodiscard]] std::vector<TenantId> culprits() const;
    void trip(TimePoint now, Random& random);
    void clear_window();
    void publish(TimePoint now);
    Circuit& circuit_of(TenantId tenant);

    std::atomic<std::uint64_t> guarded_ = 0;  // the bits of tenants that have a circuit to pass
    std::atomic<std::uint32_t> epoch_ = 0;    // of the window: calls from before a trip do not count
    std::atomic<TimePoint> fold_at_ = TimePoint::min();  // from then on a success must take the lock
    std::atomic<std::uint64_t> successes_ = 0;
    std::atomic<TenantId> last_success_ = 0;

    mutable std::mutex mutex_;
    CircuitContext context_;
    FailureWindow window_;
    std::array<BadCall, 16> bad_calls_{};  // the latest first
    EndpointMask failing_ = 0;             // endpoints tried since the last success
    bool succeeded_since_bad_call_ = false;
    Circuit shared_;
    std::vector<Quarantine> quarantines_;
};

}  // namespace stopbank::policy
