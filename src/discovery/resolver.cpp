#include "discovery/resolver.hpp"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace stopbank::discovery {
namespace {

// c-ares doubles the wait on the second round, so a silent server costs 3 s in place of its default 75 s.
constexpr int first_wait_ms = 1000;
constexpr int tries = 2;

// The replies to this many fit in a socket's default receive buffer.
constexpr std::size_t max_running = 128;

bool means_no_records(int status) {
    // c-ares ends with EBADNAME when it appends a search domain to an absent name that ends in a dot.
    return status == ARES_ENOTFOUND || status == ARES_ENODATA || status == ARES_EBADNAME;
}

std::string describe(int status) {
    if (status == ARES_SUCCESS || means_no_records(status)) return {};
    if (status == ARES_ETIMEOUT) return "no DNS server answered in time";
    // c-ares folds SERVFAIL and REFUSED into this one.
    if (status == ARES_ECONNREFUSED) return "every DNS server is down, failed or refused the query";
    return ares_strerror(status);
}

std::string address_text(const ares_addrinfo_node& node) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (node.ai_family == AF_INET) {
        sockaddr_in address{};
        std::memcpy(&address, node.ai_addr, sizeof address);
        return inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
    }
    sockaddr_in6 address{};
    std::memcpy(&address, node.ai_addr, sizeof address);
    return inet_ntop(AF_INET6, &address.sin6_addr, text.data(), text.size());
}

Resolution read_addresses(const ares_addrinfo& found) {
    Resolution resolution;
    const auto limit_ttl = [&](int seconds) {
        resolution.ttl =
            std::min<Duration>(resolution.ttl.value_or(Duration::max()), std::chrono::seconds(seconds));
    };
    for (const auto* node = found.nodes; node != nullptr; node = node->ai_next) {
        resolution.addresses.push_back(address_text(*node));
        limit_ttl(node->ai_ttl);
    }
    for (const auto* alias = found.cnames; alias != nullptr; alias = alias->next) limit_ttl(alias->ttl);
    std::ranges::sort(resolution.addresses);
    return resolution;
}

// Connecting a datagram socket consults the routing table and sends nothing.
bool lacks_route(const std::string& ipv4) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(1)};
    inet_pton(AF_INET, ipv4.c_str(), &address.sin_addr);
    const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0) return false;
    const bool connected = connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    close(probe);
    return !connected;
}

}  // namespace

Resolver::Resolver(Reactor& reactor, const std::vector<config::HostPort>& servers)
    : reactor_(reactor), timer_(reactor, [this] { advance(); }) {
    for (const auto& server : servers) servers_ += (servers_.empty() ? "" : ",") + server.text();
}

Resolver::~Resolver() {
    close_channel();
}

void Resolver::find_addresses(const std::string& name, OnAddresses on_done) {
    enqueue({name, AF_INET, [this, on_done = std::move(on_done)](Lookup& ipv4) {
                 Resolution& first = ipv4.resolution;
                 // A failure says nothing about IPv4, so it is no reason to change family.
                 if (!first.error.empty() || !std::ranges::all_of(first.addresses, lacks_route)) {
                     on_done(std::move(first));
                     return;
                 }
                 enqueue({ipv4.name, AF_INET6, [on_done, first = std::move(first)](Lookup& ipv6) {
                              const bool keep = ipv6.resolution.addresses.empty() && !first.addresses.empty();
                              on_done(keep ? first : ipv6.resolution);
                          }});
             }});
}

void Resolver::find_services(const std::string& name, OnPacket on_done) {
    enqueue({name, std::nullopt, [on_done = std::move(on_done)](Lookup& lookup) {
                 on_done(lookup.packet, lookup.resolution.error);
             }});
}

void Resolver::drop_waiting(const std::function<bool(const std::string&)>& is_unwanted) {
    std::erase_if(waiting_, [&](const Lookup& lookup) { return is_unwanted(lookup.name); });
}

void Resolver::enqueue(Lookup lookup) {
    waiting_.push_back(std::move(lookup));
    timer_.after({});
}

void Resolver::advance() {
    if (channel_ != nullptr) ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // timeouts
    const auto finished = [](const Lookup& lookup) { return lookup.status.has_value(); };
    for (auto lookup = running_.begin(); lookup != running_.end();) {
        if (const auto status = lookup->status) {
            lookup->resolution.error = describe(*status);
            lookup->on_done(*lookup);
            lookup = running_.erase(lookup);
        } else {
            ++lookup;
        }
    }
    while (!waiting_.empty() && running_.size() < max_running) {
        running_.push_back(std::move(waiting_.front()));
        waiting_.pop_front();
        start(running_.back());
    }

    timeval wait{};
    if (running_.empty()) {
        close_channel();
    } else if (std::ranges::any_of(running_, finished)) {
        timer_.after({});
    } else if (ares_timeout(channel_, nullptr, &wait) != nullptr) {
        timer_.after(std::chrono::seconds(wait.tv_sec) + std::chrono::microseconds(wait.tv_usec));
    }
}

void Resolver::start(Lookup& lookup) {
    if (const int status = open_channel(); status != ARES_SUCCESS) {
        lookup.status = status;
    } else if (lookup.family) {
        const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = *lookup.family};
        const auto on_found = [](void* context, int outcome, int /*timeouts*/, ares_addrinfo* found) {
            auto& done = *static_cast<Lookup*>(context);
            done.status = outcome;
            if (found == nullptr) return;
            done.resolution = read_addresses(*found);
            ares_freeaddrinfo(found);
        };
        ares_getaddrinfo(channel_, lookup.name.c_str(), nullptr, &hints, on_found, &lookup);
    } else {
        const auto on_found = [](void* context, int outcome, int /*timeouts*/, unsigned char* data,
                                 int size) {
            auto& done = *static_cast<Lookup*>(context);
            done.status = outcome;
            if (outcome == ARES_SUCCESS) done.packet.assign(data, std::next(data, size));
        };
        ares_search(channel_, lookup.name.c_str(), ns_c_in, ns_t_srv, on_found, &lookup);
    }
}

int Resolver::open_channel() {
    if (channel_ != nullptr) return ARES_SUCCESS;
    std::string hosts_file_then_dns = "fb";
    ares_options options{};
    options.timeout = first_wait_ms;
    options.tries = tries;
    options.lookups = hosts_file_then_dns.data();
    options.sock_state_cb_data = this;
    options.sock_state_cb = [](void* self, ares_socket_t socket, int wants_to_read, int wants_to_write) {
        static_cast<Resolver*>(self)->on_socket_state(socket, wants_to_read != 0, wants_to_write != 0);
    };
    int status = ares_init_options(
        &channel_, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
    if (status == ARES_SUCCESS && !servers_.empty()) {
        status = ares_set_servers_ports_csv(channel_, servers_.c_str());
    }
    if (status != ARES_SUCCESS) close_channel();
    return status;
}

void Resolver::close_channel() {
    if (channel_ != nullptr) ares_destroy(channel_);
    channel_ = nullptr;
}

void Resolver::on_socket_state(int socket, bool wants_to_read, bool wants_to_write) {
    if (!wants_to_read && !wants_to_write) {
        reactor_.unwatch(socket);
        return;
    }
    reactor_.watch(socket, wants_to_write, [this, socket](bool writable) {
        ares_process_fd(channel_, socket, writable ? socket : ARES_SOCKET_BAD);
        timer_.after({});
    });
}

}  // namespace stopbank::discovery
