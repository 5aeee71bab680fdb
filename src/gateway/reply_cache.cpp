#include "gateway/reply_cache.hpp"

#include <algorithm>
#include <utility>

#include "gateway/cache_rules.hpp"

namespace stopbank::gateway {
namespace {

constexpr std::size_t max_variants = 16;
// About what the indexes and the allocator spend on each copy.
constexpr std::uint64_t overhead_bytes = 640;

bool answers(const ReplyCache::Copy& copy, const http::Head& request) {
    return copy.variant == variant_of(request, *copy.reply->head);
}

}  // namespace

class ReplyCache::Shelf {
public:
    explicit Shelf(ReplyCache& cache) : cache_(cache) {
        const std::lock_guard lock(cache_.mutex_);
        cache_.shelves_.push_back(this);
    }
    Shelf(const Shelf&) = delete;
    Shelf& operator=(const Shelf&) = delete;
    ~Shelf() {
        Entries removed;
        const std::lock_guard lock(cache_.mutex_);
        while (!entries_.empty()) cache_.remove(entries_.begin(), removed);
        std::erase(cache_.shelves_, this);
    }

private:
    friend class ReplyCache;
    ReplyCache& cache_;
    Entries entries_;  // the most recently stored last
    std::uint64_t bytes_ = 0;
};

std::shared_ptr<ReplyCache::Shelf> ReplyCache::new_shelf() {
    return std::make_shared<Shelf>(*this);
}

ReplyCache::Key ReplyCache::key(Shelf& shelf, std::uint64_t resource, std::string owned_url) const {
    return {&shelf, resource, std::move(owned_url), writes_[resource % write_counters]};
}

void ReplyCache::keep(const Key& key, const http::Head& request, Copy copy, std::uint64_t max_bytes) {
    Entries removed;
    const std::lock_guard lock(mutex_);
    if (writes_[key.resource % write_counters] != key.writes_seen) return;
    Shelf& shelf = *key.shelf;
    Entries::iterator entry;
    if (const auto existing = locate(key)) {
        entry = *existing;
        shelf.entries_.splice(shelf.entries_.end(), shelf.entries_, entry);
    } else {
        entry = shelf.entries_.insert(shelf.entries_.end(), {.key = key});
        by_resource_[key.resource][{&shelf, entry->key.owned_url}] = entry;
    }

    std::erase_if(entry->variants, [&](const Copy& older) { return answers(older, request); });
    if (entry->variants.size() == max_variants) entry->variants.erase(entry->variants.begin());
    entry->variants.push_back(std::move(copy));

    bytes_ -= entry->bytes;
    shelf.bytes_ -= std::exchange(entry->bytes, key.owned_url.size());
    for (const Copy& kept : entry->variants) {
        entry->bytes +=
            overhead_bytes + kept.variant.size() + kept.reply->head.bytes() + kept.reply->body.capacity();
    }
    shelf.bytes_ += entry->bytes;
    bytes_ += entry->bytes;
    if (entry->bytes > max_bytes) remove(entry, removed);
    while (shelf.bytes_ > max_bytes) remove(shelf.entries_.begin(), removed);
    trim_to_ceiling(removed);
}

void ReplyCache::set_ceiling(std::uint64_t bytes) {
    Entries removed;
    const std::lock_guard lock(mutex_);
    ceiling_ = bytes;
    trim_to_ceiling(removed);
}

void ReplyCache::trim_to_ceiling(Entries& removed) {
    while (bytes_ > ceiling_)
        remove((*std::ranges::max_element(shelves_, {}, &Shelf::bytes_))->entries_.begin(), removed);
}

std::optional<ReplyCache::Copy> ReplyCache::find(const Key& key, const http::Head& request) const {
    const std::lock_guard lock(mutex_);
    if (const auto entry = locate(key)) {
        const std::vector<Copy>& variants = (*entry)->variants;
        for (auto copy = variants.rbegin(); copy != variants.rend(); ++copy) {
            if (answers(*copy, request)) return *copy;
        }
    }
    return std::nullopt;
}

void ReplyCache::drop(const Key& key) {
    Entries removed;
    const std::lock_guard lock(mutex_);
    if (const auto entry = locate(key)) remove(*entry, removed);
}

void ReplyCache::note_write(std::uint64_t resource) {
    Entries removed;
    const std::lock_guard lock(mutex_);
    ++writes_[resource % write_counters];
    while (by_resource_.contains(resource)) remove(by_resource_[resource].begin()->second, removed);
}

std::uint64_t ReplyCache::bytes(const Shelf& shelf) const {
    const std::lock_guard lock(mutex_);
    return shelf.bytes_;
}

std::optional<ReplyCache::Entries::iterator> ReplyCache::locate(const Key& key) const {
    const auto copies = by_resource_.find(key.resource);
    if (copies == by_resource_.end()) return std::nullopt;
    const auto found = copies->second.find({key.shelf, key.owned_url});
    if (found == copies->second.end()) return std::nullopt;
    return found->second;
}

void ReplyCache::remove(Entries::iterator entry, Entries& removed) {
    const Key& key = entry->key;
    const auto copies = by_resource_.find(key.resource);
    copies->second.erase({key.shelf, key.owned_url});
    if (copies->second.empty()) by_resource_.erase(copies);
    key.shelf->bytes_ -= entry->bytes;
    bytes_ -= entry->bytes;
    removed.splice(removed.end(), key.shelf->entries_, entry);
}

}  // namespace stopbank::gateway
