#pragma once

// Keeps a loop's turns short, however many requests its multiplexed connections hold. Once a turn has begun
// its share, their input waits in order for later turns, and so behind the replies to what has been begun.

#include <cstdint>

#include "net/socket.hpp"

namespace stopbank::http {

class Turnstile final : private net::Watcher {
public:
    // One connection's place.
    struct Ticket : net::Listed {
        net::Socket* socket = nullptr;
        TimePoint since;
        bool called = false;
    };

    explicit Turnstile(net::Loop& loop) : loop_(loop) {}

    void count_request();
    // If not, the socket is paused until its turn.
    [[nodiscard]] bool admits(Ticket& ticket, net::Socket& socket);
    [[nodiscard]] Duration longest_wait() const {
        return waiting_.empty() ? Duration::zero() : loop_.now() - waiting_.front().since;
    }

private:
    [[nodiscard]] bool turn_is_full() const;
    void on_events(std::uint32_t events) override;

    net::Loop& loop_;
    net::List<Ticket> waiting_;
    std::uint32_t turn_ = 0;
    std::uint32_t requests_ = 0;  // in that turn
};

}  // namespace stopbank::http
