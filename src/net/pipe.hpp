#pragma once

// Carries bytes from one socket to another inside the kernel, which saves copying them out and in again.
// A thread has one. Whoever fills it sees that it is empty again before anything else is read.

#include <cstddef>
#include <memory>

#include "net/buffer.hpp"
#include "net/descriptor.hpp"

namespace stopbank::net {

class Pipe {
public:
    static constexpr std::size_t capacity = std::size_t{1} << 20U;

    struct Return {
        void operator()(Pipe* pipe) const;
    };
    using Lent = std::unique_ptr<Pipe, Return>;

    // Throws std::system_error.
    Pipe();

    [[nodiscard]] std::size_t size() const { return size_; }
    // How much of what it last carried the socket did not take at once.
    [[nodiscard]] std::size_t left_over() const { return left_over_; }

    // Returns what recv would.
    ssize_t fill_from(const Descriptor& socket, std::size_t most);
    // As much as the socket takes; if any is left, errno says why. The process must ignore SIGPIPE.
    void send_to(const Descriptor& socket);
    // Two ways to take all that is left. The first gives null, and takes nothing, if no pipe can be spared.
    [[nodiscard]] Lent lend();
    void spill_into(Buffer& buffer);

private:
    struct Unopened {};
    explicit Pipe(Unopened /*tag*/) {}
    bool open();
    bool enlarge();

    Descriptor inlet_;
    Descriptor outlet_;
    std::size_t size_ = 0;
    std::size_t left_over_ = 0;
    bool enlarged_ = false;
};

}  // namespace stopbank::net
