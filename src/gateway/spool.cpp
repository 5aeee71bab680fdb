#include "gateway/spool.hpp"

namespace stopbank::gateway {
namespace {

constexpr std::size_t block_bytes = SpillFile::block_bytes;

}  // namespace

Spool::~Spool() {
    if (writing_) writing_->on_done = nullptr;
    if (reading_) reading_->on_done = nullptr;
    for (const SpillFile::Block block : stored_) shop_.spill_file.release(block);
}

void Spool::append(std::string_view bytes) {
    back_.append(bytes);
    spill();
}

void Spool::spill() {
    if (writing_ || back_.size() <= block_bytes) return;
    const bool may_grow = (stored_.size() + 1) * block_bytes <= max_bytes_;
    const auto block = may_grow ? shop_.spill_file.reserve(generation_) : std::nullopt;
    shortage_ = block ? 0 : EDQUOT;
    if (!block) return;
    stored_.push_back(*block);
    writing_ = std::make_shared<SpillFile::Transfer>();
    writing_->bytes = back_.view().substr(0, block_bytes);
    writing_->on_done = [this] { on_written(); };
    shop_.spill_file.write(*block, writing_);
}

void Spool::on_written() {
    shortage_ = std::exchange(writing_, nullptr)->error;
    shop_.loop.soon(watcher_);
    if (shortage_ != 0) {
        shop_.spill_file.release(stored_.back());
        return stored_.pop_back();
    }
    back_.consume(block_bytes);
    spill();
}

std::string_view Spool::peek() {
    if (!front_.empty() || damaged_) return front_;
    if (stored_.empty()) return back_.view().substr(0, block_bytes);
    const bool still_being_written = writing_ && stored_.size() == 1;
    if (!reading_ && !still_being_written) {
        reading_ = std::make_shared<SpillFile::Transfer>();
        reading_->on_done = [this] { on_read(); };
        shop_.spill_file.read(stored_.front(), reading_);
    }
    return {};
}

void Spool::on_read() {
    const auto transfer = std::exchange(reading_, nullptr);
    shop_.loop.soon(watcher_);
    damaged_ = transfer->error != 0;
    if (damaged_) return;
    front_ = std::move(transfer->bytes);
    shop_.spill_file.release(stored_.front());
    stored_.pop_front();
    spill();
}

void Spool::consume(std::size_t count) {
    front_.empty() ? back_.consume(count) : void(front_.erase(0, count));
}

}  // namespace stopbank::gateway
