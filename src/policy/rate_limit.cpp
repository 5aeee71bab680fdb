#include "policy/rate_limit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "policy/fleet_rate.hpp"
#include "policy/hash.hpp"

namespace stopbank::policy {
namespace {

using Per = RateLimitSettings::Per;

constexpr std::size_t ways = 8;                     // buckets that a key may use: two cache lines
constexpr std::size_t most_buckets_a_shard = 8192;  // 131,072 keys and 2 MiB in all

constexpr int tokens_per_background_turn = 10;

Duration token_interval(const RateLimitSettings& settings) {
    const double nanoseconds = std::ceil(static_cast<double>(settings.period.count()) / settings.count);
    return Duration(
        std::llround(std::clamp(nanoseconds, 1.0, static_cast<double>(longest_duration.count()))));
}

// At most a few times the longest duration, so that adding it to a time is safe.
Duration bucket_depth(const RateLimitSettings& settings, Duration interval) {
    const double one_second = std::clamp(std::floor(settings.count / to_seconds(settings.period)), 1.0, 1e9);
    const std::int64_t burst = settings.burst ? *settings.burst : std::llround(one_second);
    return interval * std::clamp<std::int64_t>(burst, 1, 16 * longest_duration / interval);
}

}  // namespace

RateLimiter::RateLimiter(const RateLimitSettings& settings, RateLimiter* previous, TimePoint now,
                         std::shared_ptr<FleetRate> shared)
    : settings_(settings),
      interval_(token_interval(settings)),
      depth_(bucket_depth(settings, interval_)),
      shared_(std::move(shared)) {
    if (settings.per != Per::route) table_ = std::make_unique<Table>();
    if (previous == nullptr) return;

    const auto rescale = [&](TimePoint full_at) {
        if (full_at <= now) return now;
        const double tokens = to_seconds(full_at - now) / to_seconds(previous->interval_);
        return now + std::min(depth_, from_seconds(tokens * to_seconds(interval_)));
    };
    full_at_ = rescale(previous->full_at_);
    for (std::size_t index = 0; table_ && index < table_->size(); ++index) {
        Shard& source = (*previous->table_)[index];
        const std::lock_guard lock(source.mutex);
        for (Bucket& bucket : (*table_)[index].buckets = source.buckets)
            bucket.full_at = rescale(bucket.full_at);
    }
}

RateLimiter::Answer RateLimiter::draw(TimePoint& full_at, Duration usable_depth, Duration patience,
                                      TimePoint now) const {
    Duration debt = std::max(full_at, now) - now;
    Answer answer{.wait = std::max(Duration::zero(), debt + interval_ - usable_depth)};
    answer.granted = answer.wait <= std::max(patience, Duration::zero());
    if (answer.granted) {
        debt += interval_;
        full_at = now + debt;
    }
    const std::int64_t remaining = std::max(Duration::zero(), depth_ - debt) / interval_;
    answer.quota = {.limit = static_cast<std::uint64_t>(std::ceil(settings_.count)),
                    .window = settings_.period,
                    .remaining = static_cast<std::uint64_t>(remaining),
                    .reset = debt + (remaining + 1) * interval_ - depth_};
    return answer;
}

std::uint64_t RateLimiter::key_of(const RateKeys& keys) const {
    return settings_.per == Per::address ? hash_name(keys.address) : keys.tenant;
}

RateLimiter::Answer RateLimiter::take(const RateKeys& keys, Duration patience, TimePoint now) {
    const std::uint64_t key = key_of(keys);
    if (shared_) return shared_->take(settings_, key, keys.background, patience, now);
    if (!keys.background) return take(key, depth_, settings_.wait ? patience : Duration::zero(), now);

    Answer answer = take(key, std::max(depth_ / 2, interval_), Duration::zero(), now);
    if (answer.granted) return answer;
    TimePoint turn = background_turn_;
    if (now < turn) {
        answer.wait = std::min(answer.wait, turn - now);
        return answer;
    }
    if (!background_turn_.compare_exchange_strong(turn, now + tokens_per_background_turn * interval_))
        return answer;
    answer = take(key, depth_, patience, now);
    if (!answer.granted) background_turn_ = turn;
    return answer;
}

RateLimiter::Answer RateLimiter::take(std::uint64_t key, Duration usable_depth, Duration patience,
                                      TimePoint now) {
    if (table_) {
        Shard& shard = shard_of(key);
        const std::lock_guard lock(shard.mutex);
        return draw(shard.find(key, now), usable_depth, patience, now);
    }
    for (TimePoint before = full_at_;;) {
        TimePoint after = before;
        const Answer answer = draw(after, usable_depth, patience, now);
        if (!answer.granted || full_at_.compare_exchange_weak(before, after)) return answer;
    }
}

void RateLimiter::give_back(const RateKeys& keys, TimePoint now) {
    const std::uint64_t key = key_of(keys);
    if (shared_) return shared_->give_back(key, now);
    if (table_) {
        Shard& shard = shard_of(key);
        const std::lock_guard lock(shard.mutex);
        shard.find(key, now) -= interval_;
        return;
    }
    TimePoint before = full_at_;
    while (!full_at_.compare_exchange_weak(before, before - interval_)) {
    }
}

std::span<RateLimiter::Bucket> RateLimiter::Shard::set_of(std::uint64_t key) {
    return std::span(buckets).subspan(key * ways & (buckets.size() - 1), ways);
}

TimePoint& RateLimiter::Shard::find(std::uint64_t key, TimePoint now) {
    if (buckets.empty()) buckets.resize(ways);
    for (;; grow(now)) {
        const std::span<Bucket> set = set_of(key);
        if (const auto own = std::ranges::find(set, key, &Bucket::key); own != set.end()) return own->full_at;
        Bucket& fullest = *std::ranges::min_element(set, {}, &Bucket::full_at);
        if (fullest.full_at > now && buckets.size() < most_buckets_a_shard) continue;
        fullest = {key, now};
        return fullest.full_at;
    }
}

// Each set splits in two, so every bucket that is in use finds a place.
void RateLimiter::Shard::grow(TimePoint now) {
    const std::vector<Bucket> old = std::exchange(buckets, std::vector<Bucket>(2 * buckets.size()));
    for (const Bucket& bucket : old) {
        if (bucket.full_at > now)
            *std::ranges::min_element(set_of(bucket.key), {}, &Bucket::full_at) = bucket;
    }
}

RateLimiters carry_over(std::span<const RateLimitSettings> settings, RateLimiters previous, TimePoint now) {
    RateLimiters limiters(settings.size());
    const auto match = [&](auto alike) {
        for (std::size_t index = 0; index < settings.size(); ++index) {
            const RateLimitSettings& wanted = settings[index];
            const auto old = std::ranges::find_if(
                previous, [&](const auto& limiter) { return alike(limiter->settings(), wanted); });
            if (limiters[index] || old == previous.end()) continue;
            limiters[index] =
                (*old)->settings() == wanted ? *old : std::make_shared<RateLimiter>(wanted, old->get(), now);
            previous.erase(old);
        }
    };
    match([](const auto& one, const auto& other) { return one == other; });
    match([](const auto& one, const auto& other) {
        return one.per == other.per && one.period == other.period;
    });
    match([](const auto& one, const auto& other) { return one.per == other.per; });
    for (std::size_t index = 0; index < settings.size(); ++index) {
        if (!limiters[index]) limiters[index] = std::make_shared<RateLimiter>(settings[index], nullptr, now);
    }
    return limiters;
}

RateLimiter::Answer take_all(const RateLimiters& limiters, const RateKeys& keys, Duration patience,
                             TimePoint now) {
    RateLimiter::Answer all{.granted = true};
    for (std::size_t index = 0; index < limiters.size(); ++index) {
        const RateLimiter::Answer answer = limiters[index]->take(keys, patience, now);
        if (!answer.granted) {
            while (index-- > 0) limiters[index]->give_back(keys, now);
            return answer;
        }
        all.wait = std::max(all.wait, answer.wait);
        if (index == 0 || answer.quota.remaining < all.quota.remaining) all.quota = answer.quota;
    }
    return all;
}

}  // namespace stopbank::policy
