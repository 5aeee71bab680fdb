#pragma once

// Each command returns its exit status, or throws std::runtime_error with a message for the user.

#include <optional>
#include <string>

#include "config/load.hpp"

namespace stopbank::cli {

struct RunArguments {
    std::string file;  // empty when the options stand in for it
    config::Options options;
    bool take_over = false;
};

int run(const RunArguments& arguments);

struct AdminArguments {
    std::string address = "127.0.0.1:9901";
    std::string token;
    bool json = false;
};

int status(const AdminArguments& admin);
// With no name, lists the flags. `value` is "on", "off", "reset", or empty to show the one.
int flags(const AdminArguments& admin, const std::string& name, const std::string& value);
int reload(const AdminArguments& admin);
int forget(const AdminArguments& admin, const std::string& replica);

}  // namespace stopbank::cli
