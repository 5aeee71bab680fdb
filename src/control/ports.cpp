#include "control/ports.hpp"

#include <algorithm>

namespace stopbank::control {
namespace {

void bind(Port& port, const net::Address& address) {
    try {
        port.socket = net::listen_on(address);
    } catch (const std::system_error& error) {
        if (error.code() != std::errc::address_in_use) throw;
        throw std::runtime_error(std::string(error.what()) +
                                 "; to replace a running Stopbank, use `run --takeover`");
    }
    port.address = net::Address::of_socket(port.socket->get()).text();
    port.door = open_door(port.address);
}

}  // namespace

Ports Ports::open(const config::Config& config, const Ports& earlier, bool take_over) {
    Ports ports;
    std::vector<std::shared_ptr<Port>> unclaimed = earlier.all();
    const auto port_at = [&](const config::HostPort& written) {
        const auto same = std::ranges::find_if(unclaimed, [&](const auto& port) {
            return port->written == written || port->address == written.text();
        });
        if (same != unclaimed.end()) {
            auto port = *same;
            unclaimed.erase(same);
            return port;
        }
        const auto address = net::Address::parse(written.text());
        if (!address) throw std::runtime_error("cannot listen on " + written.text());
        auto port = std::make_shared<Port>(Port{.written = written, .address = address->text()});
        if (auto inherited = take_over ? inherit(port->address) : std::nullopt) {
            port->socket = std::move(inherited->socket);
            port->door = std::move(inherited->door);
            port->predecessor = std::move(inherited->predecessor);
            ports.inherited_note = std::move(inherited->note);
        } else {
            bind(*port, *address);
        }
        return port;
    };
    // In the order of `all`, so that several entries with port 0 each keep their own.
    if (config.admin) ports.admin = port_at(config.admin->address);
    for (const config::Listener& listener : config.listen) ports.callers.push_back(port_at(listener.address));
    return ports;
}

std::vector<gateway::Listener> Ports::listeners(const config::Config& config) const {
    std::uint16_t tls_port = 0;
    for (std::size_t index = 0; index < callers.size() && tls_port == 0; ++index) {
        const auto address = net::Address::of_socket(callers[index]->socket->get());
        if (config.listen[index].tls && !address.is_unix()) tls_port = address.port();
    }
    std::vector<gateway::Listener> all;
    for (const config::Listener& listener : config.listen) {
        const auto redirect_port = listener.redirects ? std::optional(tls_port) : std::nullopt;
        all.push_back({callers[all.size()]->socket, {listener.tls, redirect_port}});
    }
    return all;
}

std::vector<std::shared_ptr<Port>> Ports::all() const {
    std::vector<std::shared_ptr<Port>> ports = callers;
    if (admin) ports.insert(ports.begin(), admin);
    return ports;
}

}  // namespace stopbank::control
