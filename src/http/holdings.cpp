// What callers' connections hold in memory, and how the largest are made to give it up.

#include <algorithm>
#include <vector>

#include "http/http1_server_connection.hpp"
#include "http/http2_server_connection.hpp"

namespace stopbank::http {
namespace {

constexpr Fault no_memory{Fault::Kind::no_memory, "the gateway is short of memory"};

}  // namespace

std::size_t Server::shed_largest(std::size_t bytes, std::size_t least_held, TimePoint unmoved_since) {
    struct Holder {
        std::size_t bytes;
        Connection* connection;
    };
    std::vector<Holder> holders;
    for (Connection& connection : connections_) {
        const std::size_t held = connection.held_bytes(unmoved_since);
        if (held >= least_held) holders.push_back({held, &connection});
    }
    std::ranges::sort(holders, std::greater(), &Holder::bytes);
    std::size_t closed = 0;
    for (std::size_t freed = 0; closed < holders.size() && freed < bytes; ++closed) {
        freed += holders[closed].bytes;
        holders[closed].connection->shed();
    }
    return closed;
}

// Input that waits behind a request in hand, or for the upstream, is not the caller's doing.
std::size_t Http1ServerConnection::held_bytes(TimePoint unmoved_since) const {
    const bool awaits_caller = state_ != State::serving || socket_->congested();
    const bool stalled = (awaits_caller ? written_at_ : never) <= unmoved_since;
    const TimePoint listeners_mark = stalled && socket_->congested() ? never : unmoved_since;
    return (stalled ? socket_->held_bytes() : 0) +
           (listener_ != nullptr ? listener_->held_bytes(listeners_mark) : 0);
}

// Only a request that has not arrived whole can be told that nothing was done.
void Http1ServerConnection::shed() {
    const bool unfinished = state_ == State::serving && !request_ended_ && !responding_;
    if (state_ == State::reading_head || unfinished) on_fault(no_memory);
    close();
}

// While any of its streams moves, the connection is taken to be in use.
std::size_t Http2ServerConnection::held_bytes(TimePoint unmoved_since) const {
    if (moved_at_ > unmoved_since) return 0;
    std::size_t bytes = socket_->held_bytes() + (block_begun_at_ != never ? block_bytes() : 0);
    for (const Http2Channel& channel : channels_) bytes += channel.held_bytes(unmoved_since);
    return bytes;
}

std::size_t Http2Channel::held_bytes(TimePoint unmoved_since) const {
    const TimePoint mark = output_.empty() ? unmoved_since : never;
    return output_.capacity() + (mark == never ? held_input_.capacity() : 0) +
           (listener != nullptr ? listener->held_bytes(mark) : 0);
}

}  // namespace stopbank::http
