#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"
#include "forecast/outline.hpp"

namespace stopbank::forecast {

// Settings that are valid but defeat themselves, in file order, each as
// "FILE:LINE:COLUMN: warning: key: cause; fix". A setting that has its default value is never among them.
std::vector<std::string> warnings(const std::string& file, const config::Config& config,
                                  const Outline& outline);

}  // namespace stopbank::forecast
