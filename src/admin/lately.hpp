#pragma once

// The parts of the admin port's JSON that describe the last few seconds.

#include <boost/json/value.hpp>

#include "admin/controls.hpp"
#include "admin/recent.hpp"

namespace stopbank::admin {

// Rates a second, and percentiles in seconds. Null when no request finished.
boost::json::value describe(const Activity& activity, Duration span);
// The members `explanation`, `recent` and `tenants`.
void add_lately(boost::json::object& page, const View& view, const Recent& recent, const Scope& scope);

}  // namespace stopbank::admin
