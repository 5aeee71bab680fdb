#pragma once

#include "config/reader.hpp"
#include "forecast/study.hpp"

namespace stopbank::forecast {

// Adds the scenario's `objectives`, or else the configuration's, to a study whose streams have been read.
void read_objectives(const config::Mapping& top, const config::Config& config, Study& study);

}  // namespace stopbank::forecast
