#pragma once

// What the sections of a scenario file have in common: lists, spans of time, and names from elsewhere.

#include <string_view>
#include <vector>

#include "config/reader.hpp"
#include "forecast/study.hpp"

namespace stopbank::forecast {

// Each stream, fault and objective is a row of the summary, and has its own figures for every step.
inline constexpr std::size_t most_items = 200;

// Of a list that may be absent or empty.
std::vector<config::Value> any_items(const config::Mapping& owner, std::string_view key);

// From the keys `at` and `for`. The scenario's `length` is zero if it is faulty.
Span read_span(const config::Mapping& mapping, Duration length, bool needs_start);

// By its name, or by a path that no other route has. Throws config::BadValue.
const config::Route* find_route(const config::Config& config, std::string_view written);

// Throws config::BadValue.
[[noreturn]] void throw_unknown(std::string_view kind, std::string_view name,
                                const std::vector<std::string_view>& known);

}  // namespace stopbank::forecast
