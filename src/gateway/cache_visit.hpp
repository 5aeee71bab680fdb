#pragma once

// One read's dealings with the cached fallback: it records a good reply, or finds the last one.

#include <memory>
#include <optional>

#include "config/config.hpp"
#include "gateway/reply_cache.hpp"

namespace stopbank::gateway {

class CacheVisit {
public:
    // The request and the settings must outlive the visit.
    CacheVisit(ReplyCache& cache, ReplyCache::Key key, const http::Head& request,
               const config::CachedFallback& settings)
        : cache_(cache), key_(std::move(key)), request_(request), settings_(settings) {}

    [[nodiscard]] std::optional<ReplyCache::Copy> last_good(TimePoint now) const;

    // The parts of the reply that is being relayed.
    void on_head(const http::Head& reply, TimePoint now);
    void on_body(std::string_view bytes);
    void on_end();
    [[nodiscard]] bool recording() const { return recording_ != nullptr; }
    [[nodiscard]] std::size_t held_bytes() const { return recording_ ? recording_->body.capacity() : 0; }

private:
    ReplyCache& cache_;
    ReplyCache::Key key_;
    const http::Head& request_;
    const config::CachedFallback& settings_;
    std::shared_ptr<KeptReply> recording_;
    ReplyCache::Copy copy_;
};

}  // namespace stopbank::gateway
