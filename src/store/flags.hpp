#pragma once

#include <map>
#include <optional>

#include "store/database.hpp"

namespace stopbank::store {

using FlagValues = std::map<std::string, bool, std::less<>>;

// Settles whatever was sent before, in the same round trip.
FlagValues read_flags(Database& database);
// No value forgets the flag.
void write_flag(Database& database, std::string_view name, std::optional<bool> enabled);

}  // namespace stopbank::store
