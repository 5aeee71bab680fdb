#pragma once

#include "stopbank/guard.hpp"

namespace stopbank::detail {

// One upstream, and a route for each Priority in its order. Throws std::invalid_argument.
PolicySettings translate(const GuardSettings& settings);

}  // namespace stopbank::detail
