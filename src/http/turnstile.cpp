#include "http/turnstile.hpp"

namespace stopbank::http {
namespace {

// A few milliseconds of work, and twice what HTTP/1 can bring in one turn.
constexpr std::uint32_t requests_per_turn = 512;
// To events that are backed up, which are most likely those replies; but they may be other callers.
constexpr std::uint32_t most_turns_yielded = 12;

}  // namespace

void Turnstile::count_request() {
    if (std::exchange(turn_, loop_.turn()) != loop_.turn()) requests_ = 0;
    ++requests_;
}

bool Turnstile::turn_is_full() const {
    return turn_ == loop_.turn() && requests_ >= requests_per_turn;
}

bool Turnstile::admits(Ticket& ticket, net::Socket& socket) {
    if (std::exchange(ticket.called, false) || (waiting_.empty() && !turn_is_full())) return true;
    socket.pause();
    ticket.socket = &socket;
    ticket.since = loop_.now();
    waiting_.push_back(ticket);
    if (!is_linked()) loop_.next_turn(*this);
    return false;
}

// The socket that is resumed has its input handled before this is called again.
void Turnstile::on_events(std::uint32_t /*events*/) {
    if (waiting_.empty()) return;
    const bool yields =
        loop_.lag().left_some() && turn_ != loop_.turn() && loop_.turn() - turn_ < most_turns_yielded;
    if (turn_is_full() || yields) return loop_.next_turn(*this);
    Ticket& ticket = waiting_.front();
    waiting_.pop_front();
    ticket.called = true;
    ticket.socket->resume();
    loop_.soon(*this);
}

}  // namespace stopbank::http
