#pragma once

#include <string>

#include <boost/json/value.hpp>

#include "cli/commands.hpp"

namespace stopbank::cli {

// Throws std::runtime_error, with the gateway's own explanation if it gave one.
boost::json::value call_admin(const AdminArguments& admin, const char* method, const std::string& path,
                              const std::string& body = {});

// A value as a table shows it.
std::string text(const boost::json::value& value);
// Returns the exit status of success.
int print_json(const boost::json::value& value);

std::string path_segment(std::string_view text);

}  // namespace stopbank::cli
