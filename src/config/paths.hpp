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

// Equal for two parsed paths exactly when their segments are, however each is escaped.
std::string decoded_segments(std::string_view path);

}  // namespace stopbank::config::parse
