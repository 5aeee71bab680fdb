#pragma once

#include <cstddef>
#include <string>

namespace stopbank::config {

// Throws BadValue.
std::string read_file(const std::string& path, std::size_t max_mebibytes);

}  // namespace stopbank::config
