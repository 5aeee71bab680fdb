#include "admin/fleet_pages.hpp"

#include <boost/json/serialize.hpp>
#include <fmt/core.h>

#include "gateway/json_text.hpp"
#include "gateway/path_readings.hpp"

namespace stopbank::admin {
namespace {

namespace json = boost::json;

// Slots read as whole numbers.
json::value figure(double value) {
    const auto whole = static_cast<std::int64_t>(value);
    return static_cast<double>(whole) == value ? json::value(whole) : json::value(value);
}

json::object describe(const std::map<std::string, fleet::LimitView>& limits) {
    json::object all;
    for (const auto& [name, limit] : limits)
        all[name] = {{"max", figure(limit.max)}, {"share", figure(limit.share)}, {"use", figure(limit.use)}};
    return all;
}

Response answer_to_forget(const std::string& replica, const fleet::Forgetting& forgetting) {
    using Result = fleet::Forgetting::Result;
    switch (forgetting.result) {
        case Result::forgotten: return {.body = json::serialize(json::object{{"forgotten", replica}}) + "\n"};
        case Result::unknown: return problem(404, fmt::format("the fleet has no replica `{}`", replica));
        case Result::alive:
            return problem(
                409,
                fmt::format("replica `{}` still holds a lease; only a silent one can be forgotten", replica));
        case Result::store_failed: break;
    }
    return problem(503, forgetting.error);
}

}  // namespace

json::object describe_fleet(const fleet::View& fleet) {
    json::array replicas;
    for (const fleet::ReplicaView& replica : fleet.replicas) {
        replicas.push_back({{"replica", replica.name},
                            {"state", replica.state},
                            {"silent_seconds", to_seconds(replica.silence)},
                            {"limits", describe(replica.limits)}});
    }
    json::object object{
        {"name", fleet.name},
        {"replica", fleet.replica},
        {"state", fleet.state},
        {"alarm", fleet.alarm},
        {"error", fleet.error.empty() ? json::value() : json::value(gateway::as_utf8(fleet.error))},
        {"age_seconds", to_seconds(fleet.age)},
        {"limits", describe(fleet.limits)}};
    object["replicas"] = std::move(replicas);
    return object;
}

void write_fleet(Exposition& page, const std::optional<fleet::View>& fleet) {
    const auto limits = fleet ? fleet->limits : decltype(fleet->limits)();
    page.family("fleet_leased", "Whether this replica holds a lease on its shares.");
    if (fleet) page.sample("", fleet->leased ? 1 : 0);
    page.family("fleet_alarm",
                "Whether this replica is outside the fleet's bound: cold, or cut off too long.");
    if (fleet) page.sample("", fleet->alarm ? 1 : 0);
    page.family("fleet_share", "This replica's share of a fleet's limit, in slots or requests a second.");
    for (const auto& [name, limit] : limits) page.sample(label("limit", name), limit.share);
    page.family("fleet_use", "How much of that share it uses.");
    for (const auto& [name, limit] : limits) page.sample(label("limit", name), limit.use);
}

void forget_replica(const Request& request, Controls& controls, const Respond& respond) {
    const std::string replica = gateway::percent_decoded(request.head.path().substr(replica_prefix.size()));
    controls.forget_replica(replica, [=](const fleet::Forgetting& forgetting) {
        respond(answer_to_forget(replica, forgetting));
    });
}

}  // namespace stopbank::admin
