#pragma once

// This process's share of a fleet's rate limit: a token bucket whose depth and refill both follow the lease.
//
// A bucket never holds more than its share of the burst, and a share that grows brings only the tokens that
// another bucket gave up. So all the fleet's buckets together pass no more than one bucket would.
//
// Under a limit per tenant or address, light users are left to an ordinary limiter that is set to the even
// share. One who has spent half of that gets a bucket here, and so a line in the reports, until it is full
// and idle again.

#include <mutex>

#include "policy/fleet_lease.hpp"
#include "policy/rate_limit.hpp"

namespace stopbank::policy {

class FleetRate final : public Meter {
public:
    // `settings` are the whole fleet's.
    [[nodiscard]] RateLimiter::Answer take(const RateLimitSettings& settings, std::uint64_t key,
                                           bool background, Duration patience, TimePoint now);
    void give_back(std::uint64_t key, TimePoint now);

    void configure(const Terms& terms);
    ByLine<std::int64_t> enforce(const ByLine<Portion>& portions, TimePoint now) override;
    ByLine<Usage> read(TimePoint now) override;

private:
    struct Bucket {
        double depth = 0;
        double per_second = 0;
        double tokens = 0;
        TimePoint at;         // when it has those tokens; in the future while some are promised
        bool leased = false;  // it has a line of its own
        TimePoint starved_since = never;

        std::uint64_t asked = 0;  // since the last reading
        std::uint64_t passed = 0;
        double asking = 0;  // a second, smoothed
        double passing = 0;

        void refill(TimePoint now);
        double resize(Amount amount, TimePoint now);
        RateLimiter::Answer draw(double needed, Duration patience, TimePoint now);
    };

    Bucket& add_bucket(LineKey key, double tokens, TimePoint now);
    RateLimiter::Answer take_light(LineKey key, TimePoint now);
    void set_even_share(Amount amount, TimePoint now);

    std::mutex mutex_;
    bool keyed_ = false;
    double total_per_second_ = 0;
    Amount even_;
    std::unique_ptr<RateLimiter> light_;  // null unless it is keyed and has an even share
    ByLine<Bucket> buckets_;              // just `everyone`, unless it is keyed
    TimePoint read_at_ = never;
};

}  // namespace stopbank::policy
