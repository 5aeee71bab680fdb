#pragma once

// The addresses that the process listens on. A port stays open for as long as some set holds it.

#include <memory>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "control/handover.hpp"
#include "gateway/crew.hpp"

namespace stopbank::control {

struct Port {
    config::HostPort written;
    std::string address;  // as bound
    net::ListeningSocket socket;
    net::ListeningSocket door;
    std::unique_ptr<Doorman> doorman;  // once the process serves on it
    net::Descriptor predecessor;       // until then, if another process still does
};

struct Ports {
    std::vector<std::shared_ptr<Port>> callers;
    std::shared_ptr<Port> admin;
    std::string inherited_note;

    // Keeps what it can of `earlier`, and opens the rest. Throws std::runtime_error.
    static Ports open(const config::Config& config, const Ports& earlier, bool take_over);

    [[nodiscard]] std::vector<std::shared_ptr<Port>> all() const;
    // For the configuration that they were opened for.
    [[nodiscard]] std::vector<gateway::Listener> listeners(const config::Config& config) const;
    [[nodiscard]] bool inherited() const { return !inherited_note.empty(); }
};

}  // namespace stopbank::control
