#pragma once

#include <string>

#include "forecast/forecast.hpp"

namespace stopbank::forecast {

// One HTML document that loads nothing and runs no script.
std::string as_page(const Forecast& forecast);

}  // namespace stopbank::forecast
