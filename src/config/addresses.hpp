#pragma once

// Parsers of addresses and names on the network. Each throws BadValue. Numeric hosts come out in their
// canonical form and names in lower case, so equal addresses compare equal.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.hpp"

namespace stopbank::config {

bool is_loopback(const HostPort& address);
// Whether the two cannot both be bound.
bool collide(const HostPort& one, const HostPort& other);

namespace parse {

std::string host_name(std::string_view written);
HostPort host_and_port(std::string_view written);
HostPort listen_address(std::string_view written);
HostPort resolver(std::string_view written);
// It may not be one of the gateway's own listeners.
StaticEndpoint endpoint(std::string_view written, const std::vector<Listener>& listeners);
// What a route matches the Host field against.
std::string host_pattern(std::string_view written);
// With no "/" at its end. It may hold a user name and a password.
std::string registry_url(std::string_view written);

}  // namespace parse
}  // namespace stopbank::config
