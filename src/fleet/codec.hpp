#pragma once

// The fleet's records as JSON text. Decoding throws std::exception if the text is not such a record.

#include <string>
#include <string_view>

#include "policy/fleet_allocation.hpp"

namespace stopbank::fleet {

std::string encode(const policy::Report& report);
std::string encode(const policy::TokenPools& pools);
// Objects, by member: of beats, and of entries.
std::string encode_removals(const policy::Plan& plan);
std::string encode_entries(const policy::Plan& plan);

// Empty text leaves the record as it is.
void decode(std::string_view text, policy::Report& report);
void decode(std::string_view text, policy::Entry& entry);
void decode(std::string_view text, policy::TokenPools& pools);

}  // namespace stopbank::fleet
