#pragma once

#include <functional>
#include <memory>

#include "net/address.hpp"
#include "net/loop.hpp"

namespace stopbank::net {

// Every worker watches the same listening socket, which closes when the last of them lets go.
using ListeningSocket = std::shared_ptr<const Descriptor>;

// Throws std::system_error.
ListeningSocket listen_on(const Address& address);

// Takes connections from a listening socket. Without room for them, it leaves them in the kernel's backlog.
// Destroy it from posted work or a timer, never from an event handler.
class Acceptor final : private Watcher {
public:
    class Owner {
    public:
        // Sets aside room for one more connection, which one of the two calls below then settles.
        virtual bool make_room() { return true; }
        virtual void on_connection(Descriptor connection, const Address& peer) = 0;
        virtual void on_no_connection(bool /*out_of_descriptors*/) {}

    protected:
        ~Owner() = default;
    };

    Acceptor(Loop& loop, ListeningSocket socket, Owner& owner);
    ~Acceptor();

    [[nodiscard]] const ListeningSocket& socket() const { return socket_; }
    // Takes what is waiting now, which closing the socket would reset.
    void accept_backlog();

private:
    void on_events(std::uint32_t events) override;
    void accept_up_to(int most);
    bool accept_one();
    void start();
    void rest();

    Loop& loop_;
    ListeningSocket socket_;
    Owner& owner_;
    Timer restart_;
};

}  // namespace stopbank::net
