#pragma once

// One limit's part of a round of allocation: moves each of its lines towards the best division, as far as
// the reservations allow.

#include <span>
#include <string_view>

#include "policy/fleet_terms.hpp"

namespace stopbank::policy {

// A row, during one round.
struct Member {
    const Row* row = nullptr;
    Vigil vigil;
    bool greeted = false;
    bool over = false;  // this round removes it

    ByLimit<ByLine<Grant>> grants;  // filled in if it is `open`
    bool provided = true;

    [[nodiscard]] const Report& report() const { return row->report; }
    [[nodiscard]] bool silent() const { return vigil.silence >= report().lease; }
    [[nodiscard]] bool heard() const { return !over && !silent() && report().phase != Phase::gone; }
    [[nodiscard]] bool confirmed() const {
        return row->entry.version == 0 || row->entry.version == report().seen;
    }
    // Its shares may change in this round.
    [[nodiscard]] bool open() const { return heard() && confirmed(); }
};

struct Census {
    std::int64_t processes = 0;
    std::int64_t replicas = 0;  // their distinct names
};

// Returns the limit's new token pools. `pools` is null if it had none.
ByLine<std::int64_t> allocate_limit(std::string_view limit, std::span<Member> members, Census census,
                                    const ByLine<std::int64_t>* pools);

// The total for a fleet of this size.
Amount total_of(const Terms& terms, std::int64_t processes);

}  // namespace stopbank::policy
