#include "guard/translate.hpp"

#include <algorithm>
#include <cmath>

#include "guard/seat.hpp"

namespace stopbank::detail {
namespace {

// The policies trust their settings, which in the gateway have passed the file's reader.
struct Checker {
    const std::string& guard;

    void require(bool holds, const std::string& setting, const char* rule) const {
        if (!holds) throw std::invalid_argument(guard + ": " + setting + " must be " + rule);
    }
    void span(Duration value, const char* setting) const {
        require(value > Duration::zero() && value <= longest_duration, setting,
                "above zero and at most 366 days");
    }
    void delay(Duration value, const char* setting) const {
        require(value >= Duration::zero() && value <= longest_duration, setting, "from zero to 366 days");
    }
    void positive(double value, const std::string& setting) const {
        require(value > 0 && std::isfinite(value), setting, "above zero");
    }
    void amount(double value, const char* setting) const {
        require(value >= 0 && std::isfinite(value), setting, "zero or more");
    }
    void share(double value, const char* setting) const {
        require(value > 0 && value <= 1, setting, "above 0 and at most 1");
    }

    void check(const RetrySettings& retry) const {
        require(retry.attempts > 0, "retry.attempts", "at least 1, as it includes the first");
        delay(retry.base, "retry.base");
        delay(retry.cap, "retry.cap");
        amount(retry.jitter.value_or(0), "retry.jitter");
        amount(retry.budget, "retry.budget");
        amount(retry.min_per_second, "retry.min_per_second");
    }

    void check(const ThresholdBreaker& breaker) const {
        if (const auto* calls = std::get_if<std::uint32_t>(&breaker.window)) {
            // The breaker remembers each of them.
            require(*calls >= 1 && *calls <= 100'000, "breaker.window", "from 1 to 100,000 calls");
        } else {
            span(std::get<Duration>(breaker.window), "breaker.window");
        }
        positive(breaker.min_calls, "breaker.min_calls");
        share(breaker.failure_rate, "breaker.failure_rate");
        if (breaker.slow_call) span(*breaker.slow_call, "breaker.slow_call");
        share(breaker.slow_rate, "breaker.slow_rate");
        span(breaker.open_for, "breaker.open_for");
        positive(breaker.probes, "breaker.probes");
    }

    void check(const GuardSettings& settings) const {
        span(settings.deadline, "deadline");
        if (settings.attempt_timeout) span(*settings.attempt_timeout, "attempt_timeout");
        positive(settings.max_concurrency.value_or(1), "max_concurrency");
        if (settings.queue.max_wait) delay(*settings.queue.max_wait, "queue.max_wait");
        for (const RateLimitSettings& limit : settings.rate_limits) {
            positive(limit.count, "rate_limits.count");
            span(limit.period, "rate_limits.period");
            positive(limit.burst.value_or(1), "rate_limits.burst");
            require(limit.per != RateLimitSettings::Per::address, "rate_limits.per", "route or tenant");
        }
        check(settings.retry);
        if (const auto* breaker = std::get_if<ThresholdBreaker>(&settings.breaker)) check(*breaker);
        for (const auto& [tenant, weight] : settings.tenant_weights)
            positive(weight, "the weight of tenant '" + tenant + "'");
    }
};

// A breaker that waited for more calls than its window holds could never open.
BreakerSettings fitted(BreakerSettings settings) {
    if (auto* breaker = std::get_if<ThresholdBreaker>(&settings)) {
        if (const auto* calls = std::get_if<std::uint32_t>(&breaker->window))
            breaker->min_calls = std::min(breaker->min_calls, *calls);
    }
    return settings;
}

}  // namespace

PolicySettings translate(const GuardSettings& settings) {
    Checker{settings.name}.check(settings);
    PolicySettings policy{.tenant_weights = settings.tenant_weights};
    policy.upstreams.push_back({.name = settings.name,
                                .max_concurrency = settings.max_concurrency,
                                .adaptive = settings.adaptive,
                                .queue = settings.queue,
                                .unprocessed = status_set({busy_status})});
    // With one name and one upstream, they share their breaker and rate limits.
    for (const Priority priority : {Priority::critical, Priority::interactive, Priority::bulk}) {
        policy.routes.push_back({.name = settings.name,
                                 .upstream = settings.name,
                                 .deadline = settings.deadline,
                                 .attempt_timeout = settings.attempt_timeout,
                                 .priority = priority,
                                 .rate_limits = settings.rate_limits,
                                 .retry = settings.retry,
                                 .breaker = fitted(settings.breaker)});
    }
    return policy;
}

}  // namespace stopbank::detail
