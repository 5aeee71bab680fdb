#pragma once

#include <optional>
#include <string>

#include <boost/json/value.hpp>

#include "admin/controls.hpp"
#include "admin/recent.hpp"

namespace stopbank::admin {

std::string status_json(const View& view, const Recent& recent);
std::string history_json(const View& view, Recent& recent, const Scope& scope);
// In Prometheus's text format.
std::string metrics_text(const View& view, const Recent& recent);

inline constexpr auto endpoint_state_names =
    std::to_array<std::string_view>({"up", "ramping", "ejected", "unhealthy"});
inline constexpr auto breaker_state_names = std::to_array<std::string_view>({"closed", "open", "half_open"});

template <class Number>
boost::json::value or_null(const std::optional<Number>& number) {
    return number ? boost::json::value(*number) : boost::json::value();
}

}  // namespace stopbank::admin
