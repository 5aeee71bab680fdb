#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::discovery {

// The outcome of looking up a host name. With neither addresses nor an error, the name is known to have none.
struct Resolution {
    std::vector<std::string> addresses;  // canonical and sorted
    std::optional<Duration> ttl;
    std::string error;
};

inline constexpr const char* no_such_name = "DNS has no address for this name";

}  // namespace stopbank::discovery
