#pragma once

// Who a request is from, as far as the connection and the trusted proxies before it can say.

#include <span>
#include <string_view>

#include "http/stream.hpp"
#include "net/network.hpp"

namespace stopbank::gateway {

enum class Trust : std::uint8_t {
    unstated,  // there is no list: X-Forwarded-For is added to, and never believed
    trusted,
    untrusted,
};

struct Provenance {
    const http::Caller* caller = nullptr;
    Trust trust = Trust::unstated;
    std::string client;
};

Provenance provenance_of(const http::Caller& caller, const http::Head& request,
                         std::span<const net::Network> proxies);

// What tells one client certificate from another, or empty. It belongs in the key of whatever has an owner.
std::string certificate_of(const Provenance& provenance, const http::Head& request);

}  // namespace stopbank::gateway
