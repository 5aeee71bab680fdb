#include "discovery/target.hpp"

#include <limits>

#include "net/spelling.hpp"

namespace stopbank::discovery {
std::optional<Target> make_target(std::string_view host, std::int64_t port) {
    if (port < 1 || port > std::numeric_limits<std::uint16_t>::max()) return std::nullopt;
    Target target{.port = static_cast<std::uint16_t>(port)};
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    if (auto address = net::canonical_address(host)) {
        // An instance that registered what it listens on: a call to that would reach this machine instead.
        if (*address == "0.0.0.0" || *address == "::") return std::nullopt;
        target.host = std::move(*address);
        return target;
    }
    if (net::judge_host_name(host) != net::HostName::sound) return std::nullopt;
    target.host = host;
    target.named = true;
    return target;
}

}  // namespace stopbank::discovery
