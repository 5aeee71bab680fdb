// The commands that work through a running gateway's admin port.

#include <map>

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "cli/admin_client.hpp"
#include "cli/fleet.hpp"
#include "cli/records.hpp"
#include "cli/table.hpp"

namespace stopbank::cli {
namespace {

namespace json = boost::json;

// Such as "2 up, 1 ejected".
std::string listed(const std::map<std::string, std::int64_t>& counts) {
    std::vector<std::string> parts;
    for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} {}", count, name));
    return parts.empty() ? "-" : fmt::to_string(fmt::join(parts, ", "));
}

std::string tallied(const json::value& object) {
    std::map<std::string, std::int64_t> counts;
    for (const auto& [name, count] : object.as_object())
        counts[std::string(name)] = count.to_number<std::int64_t>();
    return listed(counts);
}

void print_upstreams(const json::object& upstreams) {
    std::vector<Row> rows{{"UPSTREAM", "SLOTS", "LIMIT", "MAX", "QUEUED", "ENDPOINTS", "DISCOVERY"}};
    for (const auto& [name, upstream] : upstreams) {
        std::map<std::string, std::int64_t> states;
        for (const json::value& endpoint : upstream.at("endpoints").as_array())
            ++states[text(endpoint.at("state"))];
        const json::value& discovery = upstream.at("discovery");
        const std::string trouble =
            fmt::format("list is {:.0f} s old: {}", discovery.at("age_seconds").to_number<double>(),
                        text(discovery.at("error")));
        rows.push_back({std::string(name), text(upstream.at("slots")), text(upstream.at("limit")),
                        text(upstream.at("max")), text(upstream.at("queue").at("depth")), listed(states),
                        discovery.at("error").is_null() ? "ok" : trouble});
    }
    print_table(rows);
}

// Beyond a screenful, only those that need attention.
void print_endpoints(const json::object& upstreams) {
    constexpr std::size_t few = 20;
    std::size_t count = 0;
    for (const auto& upstream : upstreams) count += upstream.value().at("endpoints").as_array().size();
    std::vector<Row> rows{{"ENDPOINT", "UPSTREAM", "STATE", "OUTSTANDING", "EJECTIONS"}};
    for (const auto& [name, upstream] : upstreams) {
        for (const json::value& endpoint : upstream.at("endpoints").as_array()) {
            if (count > few && endpoint.at("state") == "up") continue;
            rows.push_back({text(endpoint.at("address")), std::string(name), text(endpoint.at("state")),
                            text(endpoint.at("outstanding")), text(endpoint.at("ejections"))});
        }
    }
    if (rows.size() == 1) return;
    fmt::print("\n");
    print_table(rows);
}

void print_routes(const json::object& routes) {
    std::vector<Row> rows{{"ROUTE", "UPSTREAM", "BREAKER", "REQUESTS", "USEFUL", "FALLBACKS", "REFUSED"}};
    for (const auto& [name, route] : routes) {
        rows.push_back({std::string(name), text(route.at("upstream")), text(route.at("breaker")),
                        text(route.at("requests")), text(route.at("useful")), tallied(route.at("fallbacks")),
                        tallied(route.at("refused"))});
    }
    print_table(rows);
}

void print_flags(const json::object& flags) {
    std::vector<Row> rows;
    for (const auto& [name, enabled] : flags) rows.push_back({std::string(name), text(enabled)});
    print_table(rows);
}

}  // namespace

int status(const AdminArguments& admin) {
    const json::value page = call_admin(admin, "GET", "/status");
    if (admin.json) return print_json(page);
    const char* state = page.at("draining").as_bool() ? "draining"
                        : page.at("ready").as_bool()  ? "ready"
                                                      : "not ready";
    fmt::print("Stopbank {} is {}: generation {}, workers {}, connections {}\n", text(page.at("version")),
               state, text(page.at("generation")), text(page.at("workers")), text(page.at("connections")));
    print_table({{text(page.at("explanation"))}, {}});
    print_upstreams(page.at("upstreams").as_object());
    print_endpoints(page.at("upstreams").as_object());
    fmt::print("\n");
    print_routes(page.at("routes").as_object());
    print_store(page.as_object());
    if (const json::value* fleet = page.as_object().if_contains("fleet")) print_fleet(*fleet);
    if (const json::object& all = page.at("flags").as_object(); !all.empty()) {
        fmt::print("\nFLAGS\n");
        print_flags(all);
    }
    return 0;
}

int flags(const AdminArguments& admin, const std::string& name, const std::string& value) {
    if (name.empty()) {
        const json::value all = call_admin(admin, "GET", "/flags");
        if (admin.json) return print_json(all);
        print_flags(all.as_object());
        return 0;
    }
    const std::string path = "/flags/" + path_segment(name);
    const json::value flag =
        value.empty() ? call_admin(admin, "GET", path)
        : value == "reset"
            ? call_admin(admin, "DELETE", path)
            : call_admin(admin, "PUT", path, fmt::format(R"({{"enabled": {}}})", value == "on"));
    if (admin.json) return print_json(flag);
    print_flags({{name, flag.at("enabled")}});
    if (const json::value* warning = flag.as_object().if_contains("warning"))
        fmt::print(stderr, "{}\n", text(*warning));
    return 0;
}

int reload(const AdminArguments& admin) {
    const json::value result = call_admin(admin, "POST", "/reload");
    if (admin.json) return print_json(result);
    fmt::print("generation {} is in force\n", text(result.at("generation")));
    return 0;
}

}  // namespace stopbank::cli
