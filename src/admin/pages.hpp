#pragma once

#include <string>

#include "admin/controls.hpp"

namespace stopbank::admin {

std::string status_json(const View& view);
// In Prometheus's text format.
std::string metrics_text(const View& view);

inline constexpr auto endpoint_state_names =
    std::to_array<std::string_view>({"up", "ramping", "ejected", "unhealthy"});
inline constexpr auto breaker_state_names = std::to_array<std::string_view>({"closed", "open", "half_open"});

}  // namespace stopbank::admin
