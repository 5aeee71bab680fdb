#pragma once

// Rate limits, by the generic cell rate algorithm: a bucket is one time, that at which it will be full
// again. Exact across threads. A limit per tenant or address keeps its buckets in a table of bounded size,
// which when full forgets the bucket that is nearest to full, never that of a heavy user.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "stopbank/call.hpp"

namespace stopbank::policy {

struct RateKeys {
    TenantId tenant = 0;
    std::string_view address;
    bool background = false;
};

class FleetRate;

class RateLimiter {
public:
    struct Answer {
        bool granted = false;
        Duration wait{};  // until the token is due, granted or not
        Quota quota;
        bool ask_again = false;  // not granted, but it may be after the wait
    };

    // Keeps the tokens that `previous`, a limit of the same kind, has given out. With `shared`, all tokens
    // come from there.
    RateLimiter(const RateLimitSettings& settings, RateLimiter* previous, TimePoint now,
                std::shared_ptr<FleetRate> shared = nullptr);

    [[nodiscard]] const RateLimitSettings& settings() const { return settings_; }
    // Background work leaves half of the burst alone, but may book one token in ten whatever is left.
    [[nodiscard]] Answer take(const RateKeys& keys, Duration patience, TimePoint now);
    void give_back(const RateKeys& keys, TimePoint now);

private:
    struct Bucket {
        std::uint64_t key = 0;
        TimePoint full_at = TimePoint::min();
    };
    struct alignas(64) Shard {
        std::mutex mutex;
        std::vector<Bucket> buckets;

        TimePoint& find(std::uint64_t key, TimePoint now);
        std::span<Bucket> set_of(std::uint64_t key);
        void grow(TimePoint now);
    };
    using Table = std::array<Shard, 16>;

    Answer take(std::uint64_t key, Duration usable_depth, Duration patience, TimePoint now);
    Answer draw(TimePoint& full_at, Duration usable_depth, Duration patience, TimePoint now) const;
    [[nodiscard]] std::uint64_t key_of(const RateKeys& keys) const;
    Shard& shard_of(std::uint64_t key) { return (*table_)[(key >> 32U) % table_->size()]; }

    RateLimitSettings settings_;
    Duration interval_;  // between tokens
    Duration depth_;     // the time that an empty bucket takes to fill
    std::atomic<TimePoint> full_at_ = TimePoint::min();
    std::atomic<TimePoint> background_turn_ = TimePoint::min();
    std::unique_ptr<Table> table_;  // in place of `full_at_`
    std::shared_ptr<FleetRate> shared_;
};

using RateLimiters = std::vector<std::shared_ptr<RateLimiter>>;

// Limiters for `settings` that carry on from the most similar of `previous`.
RateLimiters carry_over(std::span<const RateLimitSettings> settings, RateLimiters previous, TimePoint now);

// Takes a token from each limiter or from none. The wait is the longest, and the quota the tightest.
RateLimiter::Answer take_all(const RateLimiters& limiters, const RateKeys& keys, Duration patience,
                             TimePoint now);

}  // namespace stopbank::policy
