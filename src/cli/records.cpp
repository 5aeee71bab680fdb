#include "cli/records.hpp"

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "cli/admin_client.hpp"
#include "cli/table.hpp"

namespace stopbank::cli {
namespace {

namespace json = boost::json;

void print_items(const AdminArguments& admin, const json::value& page, const char* kind, const Row& members) {
    if (admin.json) return void(print_json(page));
    std::vector<Row> rows{members};
    for (std::string& heading : rows.front()) {
        std::ranges::transform(heading, heading.begin(), [](char letter) {
            return letter == '_' ? ' ' : static_cast<char>(std::toupper(letter));
        });
    }
    for (const json::value& item : page.at(kind).as_array()) {
        Row& row = rows.emplace_back();
        for (const std::string& member : members) row.push_back(text(item.at(member)));
    }
    print_table(rows);
    if (page.at("more").as_bool()) fmt::print(stderr, "There are more; raise --limit to see them.\n");
}

// One that fails does not stop the others. A job's whole URL stands for its id.
template <class Act>
int for_each_id(const RecordArguments& arguments, Act act) {
    int exit_status = 0;
    for (const std::string& written : arguments.ids) {
        try {
            const std::string id = written.substr(written.rfind('/') + 1);
            if (id.empty()) throw std::runtime_error("this is not an id");
            act(path_segment(id));
        } catch (const std::runtime_error& error) {
            fmt::print(stderr, "stopbank: {}: {}\n", written, error.what());
            exit_status = 1;
        }
    }
    return exit_status;
}

std::string seconds(const json::value& value) {
    return value.is_null() ? "-" : fmt::format("{:.1f} s", value.to_number<double>());
}

}  // namespace

int list_jobs(const AdminArguments& admin, const RecordArguments& arguments) {
    const std::string path = fmt::format("/jobs?state={}&route={}&limit={}", path_segment(arguments.state),
                                         path_segment(arguments.route), arguments.limit);
    print_items(admin, call_admin(admin, "GET", path), "jobs",
                {"id", "state", "attempts", "status", "accepted_at", "request", "note"});
    return 0;
}

int act_on_jobs(const AdminArguments& admin, const RecordArguments& arguments, const std::string& action) {
    return for_each_id(arguments, [&](const std::string& id) {
        const json::value job = action.empty()
                                    ? call_admin(admin, "GET", "/jobs/" + id)
                                    : call_admin(admin, "POST", fmt::format("/jobs/{}/{}", id, action));
        if (admin.json) return void(print_json(job));
        if (!action.empty()) return print_table({{id, text(job.at("state"))}});
        std::vector<Row> rows;
        for (const auto& [member, value] : job.as_object())
            rows.push_back({std::string(member), text(value)});
        print_table(rows);
    });
}

int list_keys(const AdminArguments& admin, const RecordArguments& arguments) {
    print_items(admin, call_admin(admin, "GET", fmt::format("/keys?limit={}", arguments.limit)), "keys",
                {"id", "route", "key", "sent_at", "request"});
    return 0;
}

int resolve_keys(const AdminArguments& admin, const RecordArguments& arguments) {
    json::object finding{{"executed", arguments.executed}};
    if (arguments.status) finding.insert({{"status", *arguments.status}, {"body", arguments.body}});
    return for_each_id(arguments, [&](const std::string& id) {
        const json::value result = call_admin(admin, "POST", "/keys/" + id, json::serialize(finding));
        admin.json ? void(print_json(result)) : print_table({{id, arguments.executed ? "executed" : "free"}});
    });
}

void print_store(const json::object& page) {
    const json::value* store = page.if_contains("store");
    if (store == nullptr) return;
    fmt::print("\n");
    print_table(
        {{"STORE", "UNKNOWN KEYS"},
         {store->at("error").is_null() ? "ok" : text(store->at("error")), text(store->at("unknown_keys"))}});
    std::vector<Row> rows{{"JOBS", "DEPTH", "BYTES", "OLDEST", "DRAINS IN", "UNKNOWN"}};
    for (const auto& [route, jobs] : page.at("jobs").as_object()) {
        rows.push_back({std::string(route), text(jobs.at("depth")), text(jobs.at("bytes")),
                        seconds(jobs.at("oldest_seconds")), seconds(jobs.at("drain_seconds")),
                        text(jobs.at("unknown"))});
    }
    if (rows.size() == 1) return;
    fmt::print("\n");
    print_table(rows);
}

}  // namespace stopbank::cli
