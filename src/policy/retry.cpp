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
    const double earned = settings.budget * static_cast<double>(first_attempts_.total());
    const auto wanted = static_cast<double>(retries_.total() + 1);
    constexpr double rounding = 1e-9;
    if (wanted > earned + reserve_part_ * settings.min_per_second * to_seconds(window) + rounding) {
        ++denied_;
        return false;
    }
    retries_.add(1);
    from_reserve_.move_to(now);
    if (wanted > earned) from_reserve_.add(1);
    return true;
}

std::uint64_t RetryBudget::drawn_from_reserve(TimePoint now) {
    from_reserve_.move_to(now);
    return from_reserve_.total();
}

}  // namespace stopbank::policy
