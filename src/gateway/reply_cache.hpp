#pragma once

// The last good replies of every route, shared by all workers.
//
// Each route has a shelf, bounded in bytes, that evicts what was least recently stored. Copies are indexed by
// resource across shelves, so one write drops them all. A read that was under way during that write may carry
// the older state, so it is not stored: a key remembers how many writes its resource had seen.

#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "gateway/kept_reply.hpp"
#include "stopbank/time.hpp"

namespace stopbank::gateway {

class ReplyCache {
public:
    class Shelf;

    struct Key {
        Shelf* shelf = nullptr;
        std::uint64_t resource = 0;
        std::string owned_url;
        std::uint64_t writes_seen = 0;
    };

    struct Copy {
        std::shared_ptr<const KeptReply> reply;
        std::string variant;
        TimePoint made_at;  // by the upstream
        TimePoint usable_until;
    };

    // The cache must outlive it. Its copies go with it.
    [[nodiscard]] std::shared_ptr<Shelf> new_shelf();

    [[nodiscard]] Key key(Shelf& shelf, std::uint64_t resource, std::string owned_url) const;
    void keep(const Key& key, const http::Head& request, Copy copy, std::uint64_t max_bytes);
    [[nodiscard]] std::optional<Copy> find(const Key& key, const http::Head& request) const;
    // Drops one owner's copies of one URL.
    void drop(const Key& key);
    void note_write(std::uint64_t resource);

    [[nodiscard]] std::uint64_t bytes(const Shelf& shelf) const;
    // For all shelves together. Past it, the fullest evicts.
    void set_ceiling(std::uint64_t bytes);

private:
    struct Entry {
        Key key;
        std::vector<Copy> variants;  // the newest last
        std::uint64_t bytes = 0;
    };
    using Entries = std::list<Entry>;
    using Copies = std::map<std::pair<const Shelf*, std::string_view>, Entries::iterator>;

    [[nodiscard]] std::optional<Entries::iterator> locate(const Key& key) const;
    // Moves the entry to `removed`, for the caller to destroy outside the lock.
    void remove(Entries::iterator entry, Entries& removed);
    void trim_to_ceiling(Entries& removed);

    // Resources that share a counter only make each other skip a store now and then.
    static constexpr std::size_t write_counters = 4096;

    mutable std::mutex mutex_;
    std::vector<Shelf*> shelves_;
    std::uint64_t bytes_ = 0;
    std::uint64_t ceiling_ = std::numeric_limits<std::uint64_t>::max();
    std::unordered_map<std::uint64_t, Copies> by_resource_;
    std::array<std::atomic<std::uint64_t>, write_counters> writes_{};
};

}  // namespace stopbank::gateway
