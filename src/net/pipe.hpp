#pragma once

// Carries bytes from one socket to another inside the kernel, which saves copying them out and in again.
// A thread has one. Whoever fills it sees that it is empty again before anything else is read.

#include <cstddef>

#include "net/buffer.hpp"
#include "net/descriptor.hpp"

namespace stopbank::net {

class Pipe {
public:
    // Throws std::system_error.
    Pipe();

    [[nodiscard]] std::size_t size() const { return size_; }

    // Returns what recv would.
    ssize_t fill_from(const Descriptor& socket, std::size_t most);
    // As much as the socket takes. The process must ignore SIGPIPE.
    void send_to(const Descriptor& socket);
    // Takes all that is left.
    void empty_into(Buffer& buffer);

private:
    Descriptor inlet_;
    Descriptor outlet_;
    std::size_t size_ = 0;
};

}  // namespace stopbank::net
