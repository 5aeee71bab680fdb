#pragma once

// Passing a listening socket to a new process, so that not even the connections in its backlog are lost.
//
// Beside each listening socket stands a Unix socket in the abstract namespace, named after its address. A
// successor connects there and is sent both sockets and a note. Both processes then hold them, until the
// successor sends one byte to say that it is serving. If it dies first, nothing has changed.
// Each side deals only with its own user or root.

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "net/acceptor.hpp"

namespace stopbank::control {

struct Inheritance {
    net::ListeningSocket socket;
    net::ListeningSocket door;
    std::string note;
    net::Descriptor predecessor;
};

// Absent when no Stopbank listens at the address. Throws std::runtime_error when one does and will not
// answer.
std::optional<Inheritance> inherit(const std::string& address);
void dismiss(net::Descriptor predecessor);

// Null when the name is taken, which leaves the address without a way to hand it over.
net::ListeningSocket open_door(const std::string& address);

// Answers at the door. Destroy it from posted work or a timer.
class Doorman final : private net::Acceptor::Owner {
public:
    struct Household {
        std::function<std::string()> note;
        std::function<void()> on_succeeded;
    };

    Doorman(net::Loop& loop, net::ListeningSocket socket, const net::ListeningSocket& door,
            Household household);
    ~Doorman();

private:
    class Successor;
    void on_connection(net::Descriptor connection, const net::Address& peer) override;

    net::Loop& loop_;
    net::ListeningSocket socket_;
    Household household_;
    net::Acceptor acceptor_;
    std::unique_ptr<Successor> successor_;
};

}  // namespace stopbank::control
