#include "policy/retry.hpp"

#include <algorithm>
#include <cmath>

namespace stopbank::policy {

Duration backoff(const RetrySettings& settings, std::uint32_t failed, Random& random) {
    // This many doublings take a nanosecond past the longest duration.
    constexpr std::uint32_t most_doublings = 60;
    const int doublings = static_cast<int>(std::min(failed - 1, most_doublings));
    const double cap = to_seconds(settings.cap);
    const double nominal = std::min(std::ldexp(to_seconds(settings.base), doublings), cap);
    if (!settings.jitter) return from_seconds(random.between(0, nominal));
    const double spread = nominal * std::min(*settings.jitter, 1.0);
    return from_seconds(random.between(nominal - spread, std::min(nominal + spread, cap)));
}

void RetryBudget::deposit(std::uint64_t first_attempts, TimePoint now) {
    first_attempts_.move_to(now);
    first_attempts_.add(first_attempts);
}

bool RetryBudget::withdraw(const RetrySettings& settings, TimePoint now) {
    first_attempts_.move_to(now);
    retries_.move_to(now);
    const double allowed = settings.budget * static_cast<double>(first_attempts_.total()) +
                           settings.min_per_second * to_seconds(window);
    if (static_cast<double>(retries_.total() + 1) > allowed) {
        ++denied_;
        return false;
    }
    retries_.add(1);
    return true;
}

}  // namespace stopbank::policy
