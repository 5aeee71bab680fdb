#include "config/load.hpp"

#include <fmt/core.h>

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// Ten thousand routes fit, and the parser's memory stays within reason.
constexpr std::size_t max_file_mebibytes = 4;

// A section is read after those whose names it may use.
Config read_config(const Value& root) {
    const Mapping top(root);
    Config config;
    Declared declared;
    read_process(top, config);
    const auto upstreams = top.require("upstreams", "{service: {endpoints: [127.0.0.1:9001]}}");
    if (!upstreams) declared.upstreams.excuse_all();
    const auto routes = top.require("routes", "[{path: /, upstream: service}]");
    if (const auto tenant = top.get("tenant")) read_tenant(*tenant, config);
    if (const auto flags = top.get("flags")) {
        for (const Value& flag : flags->named()) {
            declared.flags.declare(flag);
            flag.read(config.flags[flag.key()], parse::boolean);
        }
    }
    if (const auto budgets = top.get("budgets")) {
        for (const Value& budget : budgets->named()) {
            declared.budgets.declare(budget);
            config.budgets.push_back(read_budget(budget));
        }
    }
    if (upstreams) {
        if (upstreams->is_empty()) upstreams->fault("is empty; indent at least one upstream below it");
        for (const Value& upstream : upstreams->named()) {
            declared.upstreams.declare(upstream);
            config.upstreams.push_back(read_upstream(upstream, config.listen, declared));
        }
    }
    if (routes) config.routes = read_routes(*routes, declared);
    top.unsupported("fleet");
    top.unsupported("auth");
    return config;
}

}  // namespace

const Schema& schema() {
    static const Schema known = [] {
        Schema survey;
        Faults ignored("");
        Reading reading{ignored, Surroundings(""), &survey};
        read_config(Value(reading, nullptr));
        return survey;
    }();
    return known;
}

Config load_file(const std::filesystem::path& file) {
    std::string bytes;
    try {
        bytes = read_file(file.string(), max_file_mebibytes);
    } catch (const BadValue& bad) {
        throw Invalid(fmt::format("{}: the file {}", file.string(), bad.what()));
    }
    return load_text(bytes, file);
}

Config load_text(std::string_view bytes, const std::filesystem::path& file) {
    Faults faults(file.string());
    const Document document(bytes, faults);
    Reading reading{faults, Surroundings(std::filesystem::absolute(file).parent_path().string())};
    Config config = read_config(Value(reading, &document.root()));
    faults.raise_if_any();
    return config;
}

}  // namespace stopbank::config
