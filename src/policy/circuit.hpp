#pragma once

// The life of a breaker from the moment it opens: open, half-open, then closed with a ramp. Not thread-safe.
//
// Under written thresholds exactly `probes` calls pass while half-open; all must succeed, and one failure or
// one that outlives its deadline reopens. The cautious breaker lets one probe through in each period, and
// closes on the first success, so that a probe which hangs cannot keep a recovered service shut.

#include <cstdint>
#include <variant>

#include "stopbank/detail/call_parts.hpp"
#include "stopbank/random.hpp"
#include "stopbank/settings.hpp"
#include "stopbank/status.hpp"

namespace stopbank::policy {

struct BreakerRules : ThresholdBreaker {
    bool cautious = false;
};

struct Passage {
    BreakerPass pass;  // `none` is a refusal
    Duration wait{};   // refused: until the next probe. Admitted: a delay that spreads out a returning crowd
};

// What the circuits of one breaker share.
struct CircuitContext {
    BreakerRules rules;
    std::uint32_t generations = 0;
    std::uint64_t openings = 0;
    std::optional<std::uint32_t> probe_share;  // in a fleet: how many may be out at once
    TimePoint probe_asked_at = TimePoint::min();
};

class Circuit {
public:
    void open(CircuitContext& context, TimePoint now, Random& random);
    [[nodiscard]] Passage admit(CircuitContext& context, TimePoint due, TimePoint now, Random& random);

    // Each ignores a probe that is not of the present generation.
    void on_probe_passed(const CircuitContext& context, BreakerPass pass, Duration took, TimePoint now);
    void on_probe_failed(CircuitContext& context, BreakerPass pass, TimePoint now, Random& random);
    void on_probe_dropped(BreakerPass pass);
    void on_success();

    [[nodiscard]] BreakerState state(TimePoint now) const;
    // Closed, and past its ramp.
    [[nodiscard]] bool at_rest(TimePoint now) const;
    [[nodiscard]] TimePoint probe_at() const;
    [[nodiscard]] std::uint32_t probes_out() const;

private:
    struct Closed {
        TimePoint ramp_ends = TimePoint::min();
        Duration round{};  // what the last probe took
        double allowed = 0;
        double admitted = 0;
    };
    // Open until `probe_at`, and half-open after it.
    struct Tripped {
        TimePoint probe_at;
        std::uint32_t generation = 0;
        std::uint32_t out = 0;
        std::uint32_t passed = 0;
        TimePoint probes_expire = TimePoint::min();
    };

    Tripped* awaiting(BreakerPass pass);
    Duration open_period(const BreakerRules& rules, Random& random) const;

    std::variant<Closed, Tripped> state_ = Closed{};
    std::uint32_t repeats_ = 0;
};

}  // namespace stopbank::policy
