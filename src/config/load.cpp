#include "config/load.hpp"

#include <fmt/core.h>

#include "config/file.hpp"
#include "config/language.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// Twenty thousand routes fit, and the parser's memory stays within reason.
constexpr std::size_t max_file_mebibytes = 4;

// A section is read after those whose names it may use.
Config read_config(const Value& root) {
    const Mapping top(root);
    Config config;
    Declared declared;
    read_process(top, config);
    read_fleet(top, config);
    declared.store = !config.store.empty();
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
    if (routes) config.routes = read_routes(*routes, declared, config.limits);
    return config;
}

// Whether a place only connects the gateway to the world, and has no bearing on what its policies decide.
bool is_wiring(std::string_view place) {
    const auto under = [&](std::string_view owner, std::initializer_list<std::string_view> keys) {
        if (!place.starts_with(owner)) return false;
        const std::string_view rest = place.substr(owner.size());
        return std::ranges::contains(keys, rest.substr(0, rest.find_first_of(".[")));
    };
    return under("",
                 {"listen", "admin", "workers", "store", "access_log", "fleet", "auth", "trusted_proxies"}) ||
           under("upstreams.NAME.", {"endpoints", "discovery", "resolvers", "tls", "health_check"}) ||
           under("routes[].", {"request_headers", "response_headers", "fallback", "auth", "buffer"});
}

Written load(std::string_view bytes, const std::filesystem::path& file, const Language& language) {
    Written written;
    written.document = std::make_shared<const Document>(
        read_document(bytes, file, language, [&](const Value& root) { written.config = read_config(root); }));
    return written;
}

}  // namespace

const Schema& schema() {
    static const Schema known = survey(read_config);
    return known;
}

std::string file_bytes(const std::filesystem::path& file) {
    try {
        return read_file(file.string(), max_file_mebibytes);
    } catch (const BadValue& bad) {
        throw Invalid(fmt::format("{}: the file {}", file.string(), bad.what()));
    }
}

Config load_file(const std::filesystem::path& file) {
    return load_text(file_bytes(file), file);
}

Config load_text(std::string_view bytes, const std::filesystem::path& file) {
    return load(bytes, file, {}).config;
}

Written load_written(const std::filesystem::path& file) {
    return load(file_bytes(file), file, {});
}

Written load_policies(const std::filesystem::path& file) {
    return load(file_bytes(file), file, {.unused = is_wiring});
}

}  // namespace stopbank::config
