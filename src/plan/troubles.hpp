#pragma once

// The distribution of scenarios by which overload control is judged: a randomly drawn service, under the
// default settings, meets one kind of trouble.

#include <cstdint>
#include <string_view>

#include "plan/scenario.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::plan {

// A scenario has this many steps. Its trouble begins with the fifth (or the first) and ends with the
// sixteenth.
inline constexpr int trouble_steps = 20;

struct Trouble {
    std::string_view kind;
    bool has_room = false;  // the service can do all that is asked of it, all the time
    PolicySettings settings;
    Scenario scenario;
};

// Consecutive seeds take the kinds in turn.
Trouble draw_trouble(std::uint64_t seed);

}  // namespace stopbank::plan
