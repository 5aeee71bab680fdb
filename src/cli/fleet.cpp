// The fleet's part of the commands that work through the admin port.

#include "cli/fleet.hpp"

#include <boost/json/serialize.hpp>
#include <fmt/core.h>

#include "cli/admin_client.hpp"
#include "cli/table.hpp"

namespace stopbank::cli {
namespace {

namespace json = boost::json;

std::string cell_of(const json::value& value) {
    return value.is_string() ? value.get_string().c_str() : fmt::format("{:g}", value.to_number<double>());
}

}  // namespace

void print_fleet(const json::value& fleet) {
    fmt::print("\n");
    print_table({{fmt::format("Fleet {}: replica {} is {}{}; the list is {:.0f} s old",
                              cell_of(fleet.at("name")), cell_of(fleet.at("replica")),
                              cell_of(fleet.at("state")), fleet.at("alarm").as_bool() ? " (ALARM)" : "",
                              fleet.at("age_seconds").to_number<double>())}});
    if (!fleet.at("error").is_null()) print_table({{cell_of(fleet.at("error"))}});
    std::vector<Row> rows{{"REPLICA", "STATE", "LIMIT", "MAX", "SHARE", "USE"}};
    for (const json::value& replica : fleet.at("replicas").as_array()) {
        std::string state = cell_of(replica.at("state"));
        if (state == "silent")
            state += fmt::format(" {:.0f} s", replica.at("silent_seconds").to_number<double>());
        const json::object& limits = replica.at("limits").as_object();
        if (limits.empty()) rows.push_back({cell_of(replica.at("replica")), state, "-", "-", "-", "-"});
        for (const auto& [name, limit] : limits) {
            rows.push_back({cell_of(replica.at("replica")), state, std::string(name),
                            cell_of(limit.at("max")), cell_of(limit.at("share")), cell_of(limit.at("use"))});
        }
    }
    print_table(rows);
}

int forget(const AdminArguments& admin, const std::string& replica) {
    const json::value result = call_admin(admin, "DELETE", "/fleet/replicas/" + path_segment(replica));
    print_table({{admin.json ? json::serialize(result) : "replica " + replica + " is forgotten"}});
    return 0;
}

}  // namespace stopbank::cli
