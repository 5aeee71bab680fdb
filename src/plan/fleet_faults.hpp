#pragma once

// A fleet under a seeded schedule of faults, in virtual time. The replicas' leases, rate buckets and
// allocators are the gateway's own; the store, the network and the upstream are models.

#include <cstdint>
#include <string>

namespace stopbank::plan {

// Takes away something that the protocol relies on, to show that the checks can fail.
enum class Sabotage : std::uint8_t {
    none,
    hidden_use,     // replicas do not report the slots that they still use
    late_plans,     // the store takes a plan whose round is over
    short_linger,   // the upstream works on for longer than the replicas say
    fast_clock,     // one replica's clock runs three times as fast
    minted_tokens,  // a larger burst always arrives full
};

// Empty if the bounds held throughout, and the fleet recovered once the faults were lifted.
std::string run_fleet_faults(std::uint64_t seed, Sabotage sabotage = Sabotage::none);

}  // namespace stopbank::plan
