#include "config/addresses.hpp"

#include "config/scalars.hpp"
#include "config/text.hpp"
#include "net/spelling.hpp"

namespace stopbank::config {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::uint16_t http_port = 80;
constexpr std::uint16_t https_port = 443;
constexpr std::uint16_t dns_port = 53;
constexpr std::size_t longest_socket_path = 107;

struct Authority {
    std::string host;  // may be empty
    std::optional<std::uint16_t> port;
};

std::uint16_t port_number(std::string_view written) {
    try {
        return static_cast<std::uint16_t>(parse::Whole{0, UINT16_MAX}(is_number(written) ? written : ""));
    } catch (const BadValue&) {
        throw BadValue("has a bad port; write a number from 1 to 65535 after the colon");
    }
}

Authority authority(std::string_view written) {
    written = trim(written);
    if (written.contains("://")) throw BadValue("is a URL; leave out the scheme");
    if (written.find_first_of(", ") != npos) {
        throw BadValue("holds a comma or a space; write several addresses as a list, as in [a:80, b:80]");
    }
    if (is_number(written)) {
        throw BadValue("is ambiguous without a host; write it as in 127.0.0.1:8080");
    }
    Authority result;
    std::size_t colon = written.find(':');
    if (written.starts_with('[')) {
        const std::size_t close = written.find(']');
        const auto host = close == npos ? std::nullopt : net::canonical_address(written.substr(1, close - 1));
        colon = close + 1 < written.size() ? close + 1 : npos;
        if (!host || (colon != npos && written[colon] != ':')) {
            throw BadValue("is not an IPv6 address; write it as in \"[::1]:8080\"");
        }
        // It keeps the family that it was written in, as a request's Host would.
        result.host =
            host->contains(':') || !written.substr(0, close).contains(':') ? *host : "::ffff:" + *host;
    } else if (colon != written.rfind(':')) {
        throw BadValue("has several colons; put an IPv6 address in brackets, as in \"[::1]:8080\"");
    } else if (const std::string_view host = written.substr(0, colon); !host.empty()) {
        result.host = net::canonical_address(host) ? std::string(host) : parse::host_name(host);
    }
    if (colon != npos) result.port = port_number(written.substr(colon + 1));
    return result;
}

HostPort remote(std::string_view written, std::optional<std::uint16_t> default_port) {
    const auto [host, written_port] = authority(written);
    const auto port = written_port ? written_port : default_port;
    if (host.empty()) throw BadValue("has no host; write it as in 127.0.0.1:8080");
    if (!port) throw BadValue("has no port; write it as in example.internal:8080");
    if (*port == 0) throw BadValue("has port 0, which cannot be called; write a port from 1 to 65535");
    return {host, *port};
}

bool is_ipv6(const HostPort& address) {
    return address.host.contains(":");
}

bool is_any(const HostPort& address) {
    return address.host == "0.0.0.0" || address.host == "::";
}

// Whether a socket that listens on `listener` takes the connections made to `address` from this machine.
bool receives(const HostPort& listener, const HostPort& address) {
    if (listener.port != address.port) return false;
    const HostPort target{address.host == "localhost" ? "127.0.0.1" : address.host, address.port};
    return listener == target ||
           (is_any(listener) && is_loopback(target) && is_ipv6(listener) == is_ipv6(target));
}

// "unix:80" is a host of that name.
std::optional<HostPort> unix_socket(std::string_view written) {
    constexpr std::string_view scheme = "unix:";
    if (!written.starts_with(scheme) || is_number(written.substr(scheme.size()))) return std::nullopt;
    std::string path = parse::line(written.substr(scheme.size()));
    if (path.starts_with("///")) path.erase(0, 2);
    if (!path.starts_with('/'))
        throw BadValue("has a relative path; write it in full, as in unix:/run/app.sock");
    if (path.size() > longest_socket_path)
        throw BadValue("has a path longer than the 107 bytes that a socket's may be");
    return HostPort{std::string(scheme) + path};
}

StaticEndpoint address_or_url(std::string_view written) {
    written = trim(written);
    if (const auto socket = unix_socket(written)) return {*socket};
    const std::size_t separator = written.find("://");
    if (separator == npos) return {parse::host_and_port(written)};

    const std::string scheme = lower(written.substr(0, separator));
    const bool https = scheme == "https";
    if (scheme != "http" && !https)
        throw BadValue("has an unknown scheme; write http://HOST, https://HOST or HOST:PORT");
    written.remove_prefix(separator + 3);
    if (written.ends_with('/')) written.remove_suffix(1);
    if (written.contains("@")) {
        throw BadSecret("holds credentials; set Authorization in the route's request_headers instead");
    }
    if (written.find_first_of("/?#") != npos) {
        throw BadSecret("has a path or a query; end it after the port, and give the route an add_prefix");
    }
    return {.address = remote(written, https ? https_port : http_port), .url = true, .https = https};
}

}  // namespace

bool is_loopback(const HostPort& address) {
    return address.is_unix() || address.host == "::1" ||
           (address.host.starts_with("127.") && net::canonical_address(address.host));
}

bool collide(const HostPort& one, const HostPort& other) {
    if (one.is_unix()) return one == other;
    if (one.port == 0 || one.port != other.port || is_ipv6(one) != is_ipv6(other)) return false;
    return one.host == other.host || is_any(one) || is_any(other);
}

namespace parse {

std::string host_name(std::string_view written) {
    std::string name = lower(trim(written));
    const net::HostName verdict = net::judge_host_name(name);
    if (verdict == net::HostName::malformed) {
        throw BadValue("has a bad host name; use only letters, digits, \"-\", \"_\" and dots");
    }
    if (verdict == net::HostName::numeric) {
        throw BadValue("has a bad IPv4 address; write four numbers from 0 to 255, with no leading zeros");
    }
    return name;
}

HostPort host_and_port(std::string_view written) {
    return remote(written, std::nullopt);
}

HostPort listen_address(std::string_view written) {
    if (const auto socket = unix_socket(trim(written))) return *socket;
    const auto [host, port] = authority(written);
    if (!port) throw BadValue("has no port; write it as in 127.0.0.1:8080");
    if (host.empty()) return {"0.0.0.0", *port};
    if (host == "localhost") return {"127.0.0.1", *port};
    if (!net::canonical_address(host)) {
        throw BadValue(
            "has a host name; listen on an IP address, on localhost, or on every address as in :8080");
    }
    return {host, *port};
}

HostPort resolver(std::string_view written) {
    if (const auto host = net::canonical_address(trim(written))) return {*host, dns_port};
    HostPort address = remote(written, dns_port);
    if (!net::canonical_address(address.host))
        throw BadValue("has a host name; give the resolver's IP address");
    return address;
}

StaticEndpoint endpoint(std::string_view written, const std::vector<Listener>& listeners) {
    StaticEndpoint result = address_or_url(written);
    if (std::ranges::any_of(listeners,
                            [&](const Listener& own) { return receives(own.address, result.address); })) {
        throw BadValue(
            "is where this gateway listens, so requests would loop; give the service's own address");
    }
    return result;
}

std::string host_pattern(std::string_view written) {
    written = trim(written);
    const bool subdomains = written.starts_with("*.");
    if (subdomains) written.remove_prefix(2);
    if (written.contains("*")) {
        throw BadValue(
            "has a misplaced \"*\"; write \"*.example.com\", or leave out the key to match any host");
    }
    auto [host, port] = authority(written);
    if (port) throw BadValue("has a port, which is never compared; leave it out");
    if (host.empty()) throw BadValue("is empty; write a name, or leave out the key to match any host");
    if (host.ends_with('.')) host.pop_back();
    if (subdomains && net::canonical_address(host))
        throw BadValue("has \"*.\" before an IP address, which has no subdomains; leave it out");
    return subdomains ? "*." + host : net::bracketed(host);
}

std::string registry_url(std::string_view written) {
    std::string url = line(written);
    url.erase(url.find_last_not_of('/') + 1);
    if (!lower(url).starts_with("http://") && !lower(url).starts_with("https://")) {
        throw BadValue("is not a URL; start it with http:// or https://");
    }
    if (url.find_first_of("?# ") != npos) {
        throw BadSecret(
            "holds a query, a \"#\" or a space; end it after the path, and percent-encode a password");
    }
    std::string_view server = std::string_view(url).substr(url.find("://") + 3);
    server = server.substr(0, server.find('/'));
    remote(server.substr(server.rfind('@') + 1), http_port);
    return url;
}

}  // namespace parse
}  // namespace stopbank::config
