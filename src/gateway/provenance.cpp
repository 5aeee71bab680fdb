#include "gateway/provenance.hpp"

#include <ranges>

#include "http/text.hpp"

namespace stopbank::gateway {
namespace {

// Some proxies add the port.
std::string_view bare_address(std::string_view hop) {
    if (hop.starts_with('[')) return hop.substr(1, hop.find(']') - 1);
    return std::ranges::count(hop, ':') == 1 ? hop.substr(0, hop.find(':')) : hop;
}

}  // namespace

Provenance provenance_of(const http::Caller& caller, const http::Head& request,
                         std::span<const net::Network> proxies) {
    Provenance provenance{.caller = &caller, .client = caller.address};
    if (proxies.empty()) return provenance;
    const auto trusted = [&](const std::optional<net::Network>& host) {
        return host &&
               std::ranges::any_of(proxies, [&](const net::Network& proxy) { return proxy.contains(*host); });
    };
    provenance.trust = trusted(net::Network::of_host(caller.address)) ? Trust::trusted : Trust::untrusted;
    if (provenance.trust == Trust::untrusted) return provenance;

    // From the right, since each proxy vouches only for the hop before it.
    for (const http::Field& field : request.fields | std::views::reverse) {
        if (field.token != http::Token::x_forwarded_for) continue;
        for (std::string_view rest = field.value; !rest.empty();) {
            const std::size_t comma = rest.rfind(',');
            const std::string_view hop = bare_address(http::trimmed(rest.substr(comma + 1)));
            rest = rest.substr(0, comma == std::string_view::npos ? 0 : comma);
            const auto host = net::Network::of_host(hop);
            if (host) provenance.client = host->address();
            if (!trusted(host)) return provenance;
        }
    }
    return provenance;
}

std::string certificate_of(const Provenance& provenance, const http::Head& request) {
    const auto& own = provenance.caller->certificate;
    const auto vouched = request.fields.combined(name_of(http::Token::x_forwarded_client_cert));
    return (own ? own->fingerprint : "") +
           (vouched && provenance.trust == Trust::trusted ? "," + *vouched : "");
}

}  // namespace stopbank::gateway
