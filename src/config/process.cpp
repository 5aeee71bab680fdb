// The top-level keys that concern the process rather than its traffic.

#include <fmt/core.h>

#include "config/addresses.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// Reads the addresses to bind, each of which must be free of those before it.
class Bindings {
public:
    std::optional<HostPort> read(const Value& value) {
        auto address = value.as(parse::listen_address);
        if (!address) return std::nullopt;
        for (const auto& [other, line] : by_port_[address->port]) {
            if (!collide(*address, other)) continue;
            value.fault(fmt::format("is already taken by the address on line {}; choose another port", line));
            return std::nullopt;
        }
        if (address->port != 0 || address->is_unix())
            by_port_[address->port].emplace_back(*address, value.line());
        return address;
    }

    std::optional<HostPort> read(const Mapping& mapping) {
        const auto address = mapping.require("address", "127.0.0.1:8080");
        return address ? read(*address) : std::nullopt;
    }

private:
    std::map<std::uint16_t, std::vector<std::pair<HostPort, std::uint32_t>>> by_port_;
};

std::optional<Listener> read_listener(const Value& value, Bindings& bindings) {
    Listener listener;
    std::optional<HostPort> address;
    if (value.is_mapping()) {
        const Mapping mapping(value);
        address = bindings.read(mapping);
        if (const auto tls = mapping.get("tls")) listener.tls = read_listener_tls(*tls);
        mapping.read("redirect", listener.redirects, parse::one_of<bool>({{"https", true}, {"off", false}}));
        if (listener.redirects && mapping.has("tls")) {
            mapping.conflict({"redirect", "tls"},
                             "would send callers back here for ever; put it on a listener without tls");
        }
    } else {
        address = bindings.read(value);
    }
    if (!address) return std::nullopt;
    listener.address = *address;
    return listener;
}

net::Network network(std::string_view written) {
    if (const auto parsed = net::Network::parse(trim(written))) return *parsed;
    throw BadValue("is not a network; write an IP address, a range such as 10.0.0.0/8, or unix");
}

std::string admin_token(std::string_view written) {
    std::string token = parse::header_value(written);
    if (token.empty()) throw BadSecret("is empty, which would let anyone in; give a long random token");
    return token;
}

std::optional<Admin> read_admin(const Value& value, Bindings& bindings) {
    constexpr const char* needs_token =
        "other machines can reach this address, so it needs a token; write {address: ..., token: "
        "\"${ADMIN_TOKEN}\"}, or listen on 127.0.0.1";
    if (!value.is_mapping()) {
        if (!value.as([](std::string_view text) { return parse::switch_word(text) != false; })
                 .value_or(false)) {
            return std::nullopt;
        }
        const auto address = bindings.read(value);
        if (address && !is_loopback(*address)) value.fault(needs_token);
        return Admin{address.value_or(HostPort{})};
    }
    const Mapping mapping(value);
    const auto address = bindings.read(mapping);
    Admin admin{address.value_or(HostPort{})};
    mapping.read("token", admin.token, admin_token);
    if (address && !is_loopback(*address) && admin.token.empty()) {
        mapping.conflict({"address", "token"}, needs_token);
    }
    return admin;
}

std::optional<std::uint32_t> worker_count(std::string_view written) {
    if (lower(trim(written)) == "auto") return std::nullopt;
    return parse::workers(written);
}

bool names_nothing(std::string_view written) {
    return trim(written).empty() || parse::switch_word(written) == false;
}

std::string store_location(std::string_view written, const Surroundings& surroundings) {
    if (names_nothing(written)) return {};
    const std::string folded = lower(trim(written));
    if (is_postgres_url(trim(written))) return std::string(trim(written));
    if (folded.contains("://") || folded == ":memory:" || parse::switch_word(folded)) {
        throw BadSecret(
            "is not a store; give the path of a SQLite file, as in stopbank.db, or a postgres:// URL");
    }
    return surroundings.resolve(parse::line(written));
}

std::string log_file(std::string_view written, const Surroundings& surroundings) {
    if (names_nothing(written)) return {};
    const std::string path = parse::line(written);
    if (path == "-" || path == "stdout" || parse::switch_word(path)) return "-";
    return surroundings.resolve(path);
}

void read_limits(const Mapping& mapping, Limits& limits) {
    // Room for a request line and a few fields; at most what thousands of callers can each be trusted with.
    const auto header_bytes = [](std::string_view text) {
        return static_cast<std::uint32_t>(parse::Size{256, 16U << 20U}(text));
    };
    mapping.read("max_connections", limits.max_connections, parse::count);
    mapping.read("max_memory", limits.max_memory, parse::Size{16U << 20U});
    mapping.read("max_header_bytes", limits.max_header_bytes, header_bytes);
    mapping.read("max_streams", limits.max_streams, parse::count);
    mapping.read("header_timeout", limits.header_timeout, parse::timeout);
    mapping.read("keep_alive", limits.keep_alive, parse::timeout);
    mapping.read("idle_timeout", limits.idle_timeout, parse::timeout);
    mapping.read("max_buffered_bytes", limits.max_buffered_bytes, parse::Size{});
    if (const auto folder = mapping.get("buffer_folder")) {
        folder->read(limits.buffer_folder, [&](const auto& text) {
            return folder->reading().surroundings.resolve(parse::line(text));
        });
    }
}

void read_drain(const Mapping& mapping, Drain& drain) {
    mapping.read("delay", drain.delay, parse::duration);
    mapping.read("grace", drain.grace, parse::duration);
}

}  // namespace

bool is_postgres_url(std::string_view store) {
    return store.starts_with("postgres://") || store.starts_with("postgresql://");
}

void read_process(const Mapping& top, Config& config) {
    Bindings bindings;
    if (const auto listen = top.require("listen", "127.0.0.1:8080")) {
        for (const Value& item : listen->some_items(short_list)) {
            if (const auto listener = read_listener(item, bindings)) config.listen.push_back(*listener);
        }
    }
    if (const auto admin = top.get("admin")) config.admin = read_admin(*admin, bindings);
    top.read("workers", config.workers, worker_count);
    if (const auto store = top.get("store")) {
        store->read(config.store,
                    [&](const auto& text) { return store_location(text, store->reading().surroundings); });
    }
    if (const auto log = top.get("access_log")) {
        log->read(config.access_log,
                  [&](const auto& text) { return log_file(text, log->reading().surroundings); });
    }
    top.read_list("trusted_proxies", config.trusted_proxies, network, 1000);
    config.limits.buffer_folder = usual_buffer_folder();
    if (const auto limits = top.get("limits")) read_limits(Mapping(*limits), config.limits);
    if (const auto drain = top.get("drain")) read_drain(Mapping(*drain), config.drain);
}

}  // namespace stopbank::config
