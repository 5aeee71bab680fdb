#pragma once

// A queue of bytes whose middle is on disk. In order, it holds:
//
//     front_ (read back) -> stored_ (whole blocks) -> back_ (not yet written)
//
// A block stays in `back_` until it is safely written, so a full disk loses nothing: the spool only becomes
// crowded. At most one block is being read, and one written.

#include <deque>

#include "gateway/workshop.hpp"
#include "net/buffer.hpp"

namespace stopbank::gateway {

class Spool {
public:
    // `max_bytes` is for the disk. The loop calls `watcher` whenever the disk has done something.
    Spool(Workshop& shop, const Generation& generation, std::uint64_t max_bytes, net::Watcher& watcher)
        : shop_(shop), generation_(generation), max_bytes_(max_bytes), watcher_(watcher) {}
    ~Spool();

    void append(std::string_view bytes);
    // The next bytes, which are none while the disk is awaited. They last until the spool is next changed.
    [[nodiscard]] std::string_view peek();
    void consume(std::size_t count);

    [[nodiscard]] bool empty() const { return front_.empty() && stored_.empty() && back_.empty(); }
    // Its memory is full. Append no more than is already under way.
    [[nodiscard]] bool crowded() const { return back_.size() >= 2 * SpillFile::block_bytes; }
    // Why the last block could not be stored, as an error number, or 0. EDQUOT stands for a ceiling of ours.
    [[nodiscard]] int shortage() const { return shortage_; }
    // A block could not be read back, so the rest is of no use.
    [[nodiscard]] bool damaged() const { return damaged_; }

private:
    void spill();
    void on_written();
    void on_read();

    Workshop& shop_;
    const Generation& generation_;
    std::uint64_t max_bytes_;
    net::Watcher& watcher_;
    std::string front_;
    std::deque<SpillFile::Block> stored_;  // the last may be being written, and the first being read
    net::Buffer back_;
    std::shared_ptr<SpillFile::Transfer> writing_;
    std::shared_ptr<SpillFile::Transfer> reading_;
    int shortage_ = 0;
    bool damaged_ = false;
};

}  // namespace stopbank::gateway
