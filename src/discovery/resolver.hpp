#pragma once

// DNS lookups through c-ares. A callback runs from the reactor, never inside the call that asked for it, and
// never once the resolver is destroyed. The channel lives only while there are lookups, so that a changed
// resolv.conf is read and the source port varies.

#include <deque>
#include <functional>
#include <list>
#include <span>
#include <string>
#include <vector>

#include <ares.h>

#include "config/config.hpp"
#include "discovery/reactor.hpp"
#include "discovery/resolution.hpp"

namespace stopbank::discovery {

class Resolver {
public:
    using OnAddresses = std::function<void(Resolution)>;
    // With neither a packet nor an error, the name is known to have no such records.
    using OnPacket = std::function<void(std::span<const unsigned char> packet, const std::string& error)>;

    // With no `servers`, the system's are asked.
    Resolver(Reactor& reactor, const std::vector<config::HostPort>& servers);
    ~Resolver();
    Resolver(const Resolver&) = delete;
    Resolver& operator=(const Resolver&) = delete;

    // Gives one family, so that no instance counts twice: IPv4, unless the name has no such address or this
    // machine no route to one. /etc/hosts comes first.
    void find_addresses(const std::string& name, OnAddresses on_done);
    void find_services(const std::string& name, OnPacket on_done);

    // Forgets such lookups as have not begun, and their callbacks.
    void drop_waiting(const std::function<bool(const std::string& name)>& is_unwanted);

private:
    struct Lookup {
        std::string name;
        std::optional<int> family;  // absent: SRV records
        std::function<void(Lookup&)> on_done;
        std::optional<int> status;  // set when c-ares has finished with it
        Resolution resolution;
        std::vector<unsigned char> packet;
    };

    void enqueue(Lookup lookup);
    void advance();
    void start(Lookup& lookup);
    [[nodiscard]] int open_channel();
    void close_channel();
    void on_socket_state(int socket, bool wants_to_read, bool wants_to_write);

    Reactor& reactor_;
    std::string servers_;
    ares_channel channel_ = nullptr;
    std::deque<Lookup> waiting_;
    std::list<Lookup> running_;
    Timer timer_;
};

}  // namespace stopbank::discovery
