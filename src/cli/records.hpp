#pragma once

// The commands for jobs, and for keys whose outcome is unknown.

#include <vector>

#include <boost/json/fwd.hpp>

#include "cli/commands.hpp"

namespace stopbank::cli {

struct RecordArguments {
    std::vector<std::string> ids;
    std::string state;
    std::string route;
    unsigned limit = 100;

    bool executed = false;
    std::optional<unsigned> status;
    std::string body;
};

int list_jobs(const AdminArguments& admin, const RecordArguments& arguments);
// `action` is "retry", "cancel", or empty to show them.
int act_on_jobs(const AdminArguments& admin, const RecordArguments& arguments, const std::string& action);
int list_keys(const AdminArguments& admin, const RecordArguments& arguments);
int resolve_keys(const AdminArguments& admin, const RecordArguments& arguments);

// The store's part of the status page, if it has one.
void print_store(const boost::json::object& page);

}  // namespace stopbank::cli
