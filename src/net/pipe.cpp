#include "net/pipe.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace stopbank::net {
namespace {

// This much may be left in memory for a peer that stops reading.
constexpr std::size_t largest_piece = std::size_t{256} << 10U;

}  // namespace

Pipe::Pipe() {
    std::array<int, 2> ends{};
    checked(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "pipe2");
    outlet_ = Descriptor(ends[0]);
    inlet_ = Descriptor(ends[1]);
    // If the user's quota refuses this, the pieces are smaller.
    fcntl(inlet_.get(), F_SETPIPE_SZ, largest_piece);
}

ssize_t Pipe::fill_from(const Descriptor& socket, std::size_t most) {
    const ssize_t count = splice(socket.get(), nullptr, inlet_.get(), nullptr, std::min(most, largest_piece),
                                 SPLICE_F_NONBLOCK);
    if (count > 0) size_ = count;
    return count;
}

void Pipe::send_to(const Descriptor& socket) {
    const ssize_t count = splice(outlet_.get(), nullptr, socket.get(), nullptr, size_, SPLICE_F_NONBLOCK);
    if (count > 0) size_ -= count;
}

void Pipe::empty_into(Buffer& buffer) {
    if (size_ == 0) return;
    char* space = buffer.prepare(size_);
    // Bytes left behind would join another connection's body.
    if (read(outlet_.get(), space, size_) != static_cast<ssize_t>(size_)) std::abort();
    buffer.commit(space + std::exchange(size_, 0));
}

}  // namespace stopbank::net
