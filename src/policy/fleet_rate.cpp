#include "policy/fleet_rate.hpp"

#include <cmath>
#include <utility>

namespace stopbank::policy {
namespace {

using namespace std::chrono_literals;

// Buckets for heavy users. The second half is kept for those who have been refused.
constexpr std::size_t most_buckets = 128;
// A shallower bucket would waste much of its rate on uneven arrivals, so it promises the tokens it lacks.
constexpr double steady_depth = 4;
// A call waits this long for a share that is on its way, and looks again this often for one that may grow.
constexpr Duration wait_for_share = 1s;
constexpr Duration look_again = 250ms;
constexpr Duration smoothing = 1s;
// A bucket asks for enough depth to ride out this much of its traffic, and to be refilled in this time.
constexpr double seconds_of_depth = 0.25;
constexpr double seconds_to_refill = 4;

double per_second_of(Amount amount) {
    return static_cast<double>(amount.rate) * rate_unit;
}

// Smooths away chance, but follows at once a count that is three deviations from the expected one.
double smoothed(double per_second, std::uint64_t events, double seconds) {
    const auto count = static_cast<double>(events);
    const double expected = per_second * seconds;
    const bool changed = std::abs(count - expected) > 3 * std::sqrt(expected) + 1;
    const double weight = changed ? 1 : std::min(seconds / to_seconds(smoothing), 1.0);
    const double result = per_second + weight * (count / seconds - per_second);
    constexpr double negligible = 0.05;
    return events == 0 && result < negligible ? 0 : result;
}

}  // namespace

void FleetRate::Bucket::refill(TimePoint now) {
    if (now <= at) return;
    tokens = std::min(depth, tokens + per_second * to_seconds(now - at));
    at = now;
}

double FleetRate::Bucket::resize(Amount amount, TimePoint now) {
    refill(now);
    depth = static_cast<double>(amount.slots);
    per_second = per_second_of(amount);
    const double spare = std::max(tokens - depth, 0.0);
    tokens -= spare;
    return spare;
}

RateLimiter::Answer FleetRate::Bucket::draw(double needed, Duration patience, TimePoint now) {
    refill(now);
    ++asked;
    const bool starved = tokens < 1 && (depth == 0 || per_second == 0);
    starved_since = starved ? std::min(starved_since, now) : never;
    if (starved) return {.wait = look_again, .ask_again = now - starved_since < wait_for_share};

    const double lack = std::max(needed - tokens, 0.0);
    const Duration filling = lack > 0 ? from_seconds(lack / per_second) + Duration(1) : Duration::zero();
    // Another thread may have brought a slightly later time, which is no reason to wait.
    const Duration wait = tokens >= needed ? Duration::zero() : at + filling - now;
    if (wait > std::clamp(patience, Duration::zero(), longest_promise)) return {.wait = wait};
    at += filling;
    tokens += lack - 1;
    ++passed;
    return {.granted = true, .wait = wait, .quota = {.remaining = static_cast<std::uint64_t>(tokens)}};
}

FleetRate::Bucket& FleetRate::add_bucket(LineKey key, double tokens, TimePoint now) {
    Bucket& bucket = buckets_[key] = {.tokens = tokens, .at = now};
    bucket.resize(even_, now);
    return bucket;
}

RateLimiter::Answer FleetRate::take_light(LineKey key, TimePoint now) {
    return light_ ? light_->take({.tenant = key}, {}, now) : RateLimiter::Answer{.wait = look_again};
}

RateLimiter::Answer FleetRate::take(const RateLimitSettings& settings, std::uint64_t key, bool background,
                                    Duration patience, TimePoint now) {
    const std::lock_guard lock(mutex_);
    RateLimiter::Answer answer;
    auto found = buckets_.find(keyed_ ? key : everyone);
    if (found == buckets_.end()) {
        answer = take_light(key, now);
        const auto left = static_cast<double>(answer.quota.remaining);
        if (answer.granted && 2 * left < static_cast<double>(even_.slots) &&
            buckets_.size() < most_buckets / 2) {
            add_bucket(key, left, now).asked = 1;
        } else if (!answer.granted && buckets_.size() < most_buckets) {
            add_bucket(key, light_ ? std::max(1 - to_seconds(answer.wait) * per_second_of(even_), 0.0) : 0,
                       now);
            found = buckets_.find(key);
        }
    }
    if (found != buckets_.end()) {
        Bucket& bucket = found->second;
        const double borrowed = bucket.per_second > 0 ? (steady_depth - bucket.depth) / bucket.per_second : 0;
        // Background work leaves half of the bucket to live calls.
        answer = bucket.draw(
            background ? std::floor(bucket.depth / 2) + 1 : 1,
            settings.wait ? patience : std::min(patience, from_seconds(std::max(borrowed, 0.0))), now);
    }
    // The share may have grown long before a token is due under the present one.
    if (!answer.granted && (settings.wait || background) && std::min(answer.wait, look_again) <= patience) {
        answer.ask_again = true;
        answer.wait = std::min(answer.wait - std::min(answer.wait, longest_promise) / 2, look_again);
    }
    answer.quota.limit = static_cast<std::uint64_t>(std::ceil(settings.count));
    answer.quota.window = settings.period;
    answer.quota.reset = std::max(answer.wait, from_seconds(to_seconds(settings.period) / settings.count));
    return answer;
}

void FleetRate::give_back(std::uint64_t key, TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (const auto found = buckets_.find(keyed_ ? key : everyone); found != buckets_.end()) {
        found->second.tokens = std::min(found->second.tokens + 1, found->second.depth);
    } else if (light_) {
        light_->give_back({.tenant = key}, now);
    }
}

void FleetRate::configure(const Terms& terms) {
    const std::lock_guard lock(mutex_);
    keyed_ = terms.keyed;
    total_per_second_ = per_second_of(terms.total);
    if (!keyed_) buckets_.try_emplace(everyone);
}

void FleetRate::set_even_share(Amount amount, TimePoint now) {
    if (std::exchange(even_, amount) == amount || !keyed_) return;
    const RateLimitSettings settings{.count = per_second_of(amount),
                                     .burst = static_cast<std::uint32_t>(amount.slots),
                                     .per = RateLimitSettings::Per::tenant};
    const bool usable = amount.slots > 0 && amount.rate > 0;
    light_ = usable ? std::make_unique<RateLimiter>(settings, light_.get(), now) : nullptr;
}

ByLine<std::int64_t> FleetRate::enforce(const ByLine<Portion>& portions, TimePoint now) {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, portion] : portions) {
        if (key == everyone || buckets_.contains(key)) continue;
        const RateLimiter::Answer first = take_light(key, now);
        if (first.granted) light_->give_back({.tenant = key}, now);
        add_bucket(key, first.granted ? static_cast<double>(first.quota.remaining + 1) : 0, now);
    }
    set_even_share(portions.at(everyone).amount, now);

    ByLine<std::int64_t> returned;
    for (auto& [key, bucket] : buckets_) {
        const Portion& portion = *line_for(portions, key);
        bucket.leased = portions.contains(key);
        const auto spare = static_cast<std::int64_t>(bucket.resize(portion.amount, now));
        if (spare > 0) returned[key] = spare;
        if (bucket.leased)
            bucket.tokens = std::min(bucket.tokens + static_cast<double>(portion.tokens), bucket.depth);
    }
    return returned;
}

ByLine<Usage> FleetRate::read(TimePoint now) {
    const std::lock_guard lock(mutex_);
    const double seconds =
        to_seconds(std::max(now - std::min(std::exchange(read_at_, now), now), longest_promise));
    ByLine<Usage> usages{{everyone, {}}};
    for (auto& [key, bucket] : buckets_) {
        bucket.refill(now);
        bucket.asking = smoothed(bucket.asking, std::exchange(bucket.asked, 0), seconds);
        bucket.passing = smoothed(bucket.passing, std::exchange(bucket.passed, 0), seconds);
        const double room = bucket.depth - bucket.tokens;
        const double depth = std::ceil(std::min(bucket.asking, total_per_second_) * seconds_of_depth);
        usages[key] = {.used = {.rate = to_rate_units(bucket.passing)},
                       .demand = {static_cast<std::int64_t>(depth),
                                  to_rate_units(bucket.asking + room / seconds_to_refill)}};
        if (keyed_) usages[everyone].used.rate = std::max(usages[everyone].used.rate, usages[key].used.rate);
    }
    std::erase_if(buckets_, [&](const auto& entry) {
        return keyed_ && !entry.second.leased && usages[entry.first].demand.rate == 0;
    });
    return usages;
}

}  // namespace stopbank::policy
