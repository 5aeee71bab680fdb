#pragma once

// One worker's temporary file, in blocks, for bodies that outgrow their memory. It has no name, only its
// owner could ever open it, and it exists only while it holds a block.
//
// The worker never touches the disk: a thread of this file's does, in the order of the requests. So a block
// can be handed out again as soon as it is released, and it stays charged until the disk has caught up.

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "gateway/generation.hpp"
#include "net/loop.hpp"

namespace stopbank::gateway {

class SpillFile {
public:
    using Block = std::uint64_t;
    static constexpr std::size_t block_bytes = std::size_t{128} << 10U;

    // One block on its way to or from the disk. `bytes` and `error` are the thread's until `on_done` is
    // called.
    struct Transfer {
        std::string bytes;
        int error = 0;
        std::function<void()> on_done;  // from the loop; empty when nobody waits any more
    };

    explicit SpillFile(net::Loop& loop) : loop_(loop) {}

    // Absent when the total has reached its ceiling.
    [[nodiscard]] std::optional<Block> reserve(const Generation& generation);
    void write(Block block, std::shared_ptr<Transfer> transfer);
    void read(Block block, std::shared_ptr<Transfer> transfer);
    void release(Block block);

private:
    void enqueue(std::function<void()> work);
    void conclude(std::shared_ptr<Transfer> transfer, int error);

    // On the thread.
    void run(const std::stop_token& stop);
    [[nodiscard]] int create(const std::string& folder);

    net::Loop& loop_;
    std::shared_ptr<SpillCounts> counts_;  // set once, before the thread starts
    std::string folder_;
    Block blocks_ = 0;  // the file's length
    std::vector<Block> free_;
    net::Descriptor file_;  // the thread's
    std::mutex mutex_;
    std::condition_variable_any queued_;
    std::deque<std::function<void()>> queue_;  // bounded by the blocks that are charged
    std::jthread thread_;
};

}  // namespace stopbank::gateway
