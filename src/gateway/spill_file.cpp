#include "gateway/spill_file.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdlib>

#include "gateway/bounded_count.hpp"

namespace stopbank::gateway {
namespace {

off_t offset_of(SpillFile::Block block) {
    return static_cast<off_t>(block * SpillFile::block_bytes);
}

// Returns 0 or an error number. `call` is pread or pwrite.
template <class Call>
int move_block(Call call, int file, SpillFile::Block block, std::string& bytes) {
    for (std::size_t done = 0; done < bytes.size();) {
        const ssize_t count =
            call(file, bytes.data() + done, bytes.size() - done, offset_of(block) + static_cast<off_t>(done));
        if (count <= 0) return count < 0 ? errno : EIO;
        done += static_cast<std::size_t>(count);
    }
    return 0;
}

}  // namespace

std::optional<SpillFile::Block> SpillFile::reserve(const Generation& generation) {
    const config::Limits& limits = generation.config().limits;
    const std::shared_ptr<SpillCounts>& counts = generation.spill_counts();
    if (!add_within(counts->bytes, block_bytes, limits.max_buffered_bytes)) return std::nullopt;

    if (!thread_.joinable()) {
        counts_ = counts;
        thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
    }
    folder_ = limits.buffer_folder;
    if (free_.empty()) return blocks_++;
    const Block block = free_.back();
    free_.pop_back();
    return block;
}

void SpillFile::write(Block block, std::shared_ptr<Transfer> transfer) {
    enqueue([this, block, folder = folder_, transfer = std::move(transfer)]() mutable {
        int error = file_ ? 0 : create(folder);
        if (error == 0) error = move_block(pwrite, file_.get(), block, transfer->bytes);
        conclude(std::move(transfer), error);
    });
}

void SpillFile::read(Block block, std::shared_ptr<Transfer> transfer) {
    enqueue([this, block, transfer = std::move(transfer)]() mutable {
        transfer->bytes.resize(block_bytes);
        const int error = move_block(pread, file_.get(), block, transfer->bytes);
        conclude(std::move(transfer), error);
    });
}

void SpillFile::release(Block block) {
    free_.push_back(block);
    const bool last = free_.size() == blocks_;
    if (last) {
        free_.clear();
        blocks_ = 0;
    }
    enqueue([this, block, last] {
        // Where holes cannot be made, the space comes back when the file is closed.
        last ? file_.close()
             : void(fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(block),
                              block_bytes));
        counts_->bytes -= block_bytes;
    });
}

void SpillFile::enqueue(std::function<void()> work) {
    {
        const std::lock_guard lock(mutex_);
        queue_.push_back(std::move(work));
    }
    queued_.notify_one();
}

void SpillFile::conclude(std::shared_ptr<Transfer> transfer, int error) {
    transfer->error = error;
    if (error != 0) ++counts_->failures;
    loop_.post([transfer = std::move(transfer)] {
        if (transfer->on_done) transfer->on_done();
    });
}

void SpillFile::run(const std::stop_token& stop) {
    // Passing the limit on a file's size is then an error like any other, and not the end of the process.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);

    std::unique_lock lock(mutex_);
    while (queued_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
        const auto work = std::move(queue_.front());
        queue_.pop_front();
        lock.unlock();
        work();
        lock.lock();
    }
}

int SpillFile::create(const std::string& folder) {
    std::string path = folder + "/stopbank-XXXXXX";
    file_ = net::Descriptor(mkostemp(path.data(), O_CLOEXEC));
    return file_ && unlink(path.c_str()) == 0 ? 0 : errno;
}

}  // namespace stopbank::gateway
