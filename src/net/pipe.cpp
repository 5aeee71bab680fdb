#include "net/pipe.hpp"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <cstdlib>

namespace stopbank::net {
namespace {

// For the process. Each holds two descriptors, and a sixty-fourth of a user's usual quota for pipes.
constexpr int most_lent = 16;
// Less is quicker to copy than a pipe is to make.
constexpr std::size_t least_lent = std::size_t{32} << 10U;

std::atomic<int> lent = 0;

}  // namespace

void Pipe::Return::operator()(Pipe* pipe) const {
    delete pipe;
    --lent;
}

Pipe::Pipe() {
    if (!open()) checked(-1, "pipe2");
}

bool Pipe::open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
    outlet_ = Descriptor(ends[0]);
    inlet_ = Descriptor(ends[1]);
    return true;
}

// Only when it is first used, as it counts against the user's quota. If that refuses, the pieces are smaller.
bool Pipe::enlarge() {
    enlarged_ = true;
    return fcntl(inlet_.get(), F_SETPIPE_SZ, capacity) >= 0;
}

ssize_t Pipe::fill_from(const Descriptor& socket, std::size_t most) {
    if (!enlarged_) enlarge();
    const ssize_t count = splice(socket.get(), nullptr, inlet_.get(), nullptr, most, SPLICE_F_NONBLOCK);
    if (count > 0) size_ = count;
    left_over_ = 0;
    return count;
}

void Pipe::send_to(const Descriptor& socket) {
    while (size_ > 0) {
        const ssize_t count = splice(outlet_.get(), nullptr, socket.get(), nullptr, size_, SPLICE_F_NONBLOCK);
        if (count <= 0) return;
        size_ -= count;
    }
}

Pipe::Lent Pipe::lend() {
    if (size_ < least_lent) return nullptr;
    Lent other(new Pipe(Unopened{}));
    if (++lent > most_lent || !other->open() || !other->enlarge()) return nullptr;
    std::swap(*this, *other);
    left_over_ = other->size_;
    return other;
}

void Pipe::spill_into(Buffer& buffer) {
    if (size_ == 0) return;
    left_over_ = size_;
    char* space = buffer.prepare(size_);
    // Bytes left behind would join another connection's body.
    if (read(outlet_.get(), space, size_) != static_cast<ssize_t>(size_)) std::abort();
    buffer.commit(space + std::exchange(size_, 0));
}

}  // namespace stopbank::net
