#pragma once

// Puts a generation's limits under a fleet's lease: those with `scope: fleet`, the retry reserves and the
// half-open probes. Limits are known across the fleet by names such as "budget database".

#include <string>

#include "policy/fleet_lease.hpp"
#include "policy/route_state.hpp"

namespace stopbank::policy {

// For Policy's constructor, which is why it comes in parts.
class FleetBinding {
public:
    // Without a lease it binds nothing, and every limit is the process's own.
    explicit FleetBinding(std::shared_ptr<Lease> lease) : lease_(std::move(lease)) {}

    [[nodiscard]] bool shares(Scope scope) const { return lease_ && scope == Scope::fleet; }

    // Replaces those of `rates` that are the fleet's.
    void add_rates(const std::string& owner, RateLimiters& rates, TimePoint now);
    // `slots` keeps its present ceiling until `finish`.
    void add_slots(std::string name, std::shared_ptr<Slots> slots, std::optional<std::uint32_t> max,
                   Scope scope);
    void finish(const Generation& generation, const std::optional<FleetSettings>& settings, TimePoint now);

private:
    struct Ceiling {
        std::string name;
        std::shared_ptr<Slots> slots;
        std::optional<std::uint32_t> max;
        bool shared = false;
    };

    void add_concurrency(const Generation& generation, const Ceiling& ceiling);
    void add_retries_and_probes(const Generation& generation);

    std::shared_ptr<Lease> lease_;
    ByLimit<Lease::Limit> limits_;
    std::vector<Ceiling> ceilings_;
};

}  // namespace stopbank::policy
