#pragma once

#include <string>

#include <boost/json/value.hpp>

#include "cli/commands.hpp"

namespace stopbank::cli {

// Throws std::runtime_error, with the gateway's own explanation if it gave one.
boost::json::value call_admin(const AdminArguments& admin, const char* method, const std::string& path,
                              const std::string& body = {});

std::string path_segment(std::string_view text);

}  // namespace stopbank::cli
