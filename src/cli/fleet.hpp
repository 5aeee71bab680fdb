#pragma once

#include <boost/json/value.hpp>

#include "cli/commands.hpp"

namespace stopbank::cli {

// `fleet` is that member of /status.
void print_fleet(const boost::json::value& fleet);

}  // namespace stopbank::cli
