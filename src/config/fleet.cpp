// The fleet that this process is a replica of, and the scope of its limits.

#include <unistd.h>

#include <array>

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

using namespace std::chrono_literals;

std::string own_host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

std::string short_name(std::string_view written) {
    std::string name = parse::line(written);
    if (name.size() > 253 ||
        std::ranges::any_of(name, [](char letter) { return letter < ' ' || letter > '~'; }))
        throw BadValue("is not a name; write up to 253 ASCII characters");
    return name;
}

// Four reports, at the shortest pause between them.
Duration lease_length(std::string_view written) {
    const Duration length = parse::duration(written);
    if (length < 500ms) throw BadValue("is too short to renew in time; write 500ms or more");
    return length;
}

ColdShare cold_share(std::string_view written) {
    if (trim(written).ends_with('%')) return {parse::Percentage{0.001, 100}(written), true};
    return {static_cast<double>(parse::count(written))};
}

}  // namespace

void read_fleet(const Mapping& top, Config& config) {
    const auto value = top.get("fleet");
    if (!value) return;
    const Mapping mapping(*value);
    FleetSettings& fleet = config.fleet.emplace(FleetSettings{.replica = own_host_name()});
    mapping.require("name", fleet.name, short_name, "edge");
    mapping.read("replica", fleet.replica, short_name);
    mapping.read("lease", fleet.lease, lease_length);
    mapping.read("forget_after", fleet.forget_after, parse::duration);
    mapping.read("strict", fleet.strict, parse::boolean);
    mapping.read("cold_share", fleet.cold_share, cold_share);
    if (fleet.forget_after < fleet.lease)
        mapping.conflict({"forget_after", "lease"},
                         "forget_after is shorter than the lease; make it at least as long");
    if (!is_postgres_url(config.store)) {
        value->key_fault(
            "replicas meet in PostgreSQL, so a fleet needs it as its store; add store: "
            "postgres://HOST/DATABASE",
            top.paths({"store"}));
    }
    value->reading().in_fleet = true;
}

Scope read_scope(const Mapping& limit) {
    Scope scope = Scope::process;
    const auto value = limit.get("scope");
    if (!value) return scope;
    value->read(scope, parse::one_of<Scope>({{"process", Scope::process}, {"fleet", Scope::fleet}}));
    if (scope == Scope::fleet && !value->reading().in_fleet) {
        value->fault(
            "needs a fleet and a PostgreSQL store; add fleet: {name: edge} and store: "
            "postgres://HOST/DATABASE",
            {"fleet"});
    }
    return scope;
}

}  // namespace stopbank::config
