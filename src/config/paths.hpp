#pragma once

// Parsers of URL paths. Each throws BadValue, and percent-encodes what lies outside ASCII, as callers do.

#include <string>
#include <string_view>

namespace stopbank::config::parse {

// A path, with or without a query.
std::string request_target(std::string_view written);
// Whole segments, any of which may be "*". It has no "/" at its end, so the root is empty.
std::string path_pattern(std::string_view written);
// The same, with no "*".
std::string path_prefix(std::string_view written);

}  // namespace stopbank::config::parse
