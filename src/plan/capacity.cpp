#include "plan/capacity.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace stopbank::plan {

double tidy(double number) {
    constexpr int digits = 12;
    if (std::abs(number) >= 1e12) return std::round(number);
    std::array<char, 32> text{};
    const char* end = std::to_chars(text.begin(), text.end(), number, std::chars_format::general, digits).ptr;
    std::from_chars(text.data(), end, number);
    return number;
}

double Burst::backlog() const {
    return tidy(std::max(0.0, arrivals - service) * to_seconds(length));
}

double Burst::tail_wait_s() const {
    return tidy(std::max(0.0, arrivals - service) * to_seconds(length) / service);
}

std::optional<double> Burst::drain_s() const {
    if (after > service) return std::nullopt;
    if (backlog() == 0) return 0;
    if (after == service) return std::nullopt;
    return tidy((arrivals - service) * to_seconds(length) / (service - after));
}

bool Burst::starts_all_within(Duration objective) const {
    return after <= service && tail_wait_s() <= tidy(to_seconds(objective));
}

double safe_backlog(double service, Duration wait) {
    return std::floor(tidy(service * to_seconds(wait)));
}

// 1 / Erlang B is the sum over k of slots! / ((slots - k)! load^k). Its terms rise, then die away, within
// some tens of sqrt(slots) steps, and no factorial is ever formed. A sum that overflows means that nobody
// waits.
double erlang_c(std::uint32_t slots, double load) {
    if (load <= 0) return 0;
    double sum = 1;
    double term = 1;
    for (std::uint32_t left = slots; left > 0 && term > sum * std::numeric_limits<double>::epsilon();
         --left) {
        term *= left / load;
        sum += term;
    }
    return slots / (load + (slots - load) * sum);
}

double Pool::occupancy() const {
    return tidy(arrivals * to_seconds(latency));
}

// With exponential service times, the waits of those who do wait are exponential too.
std::optional<Pool::Waiting> Pool::waiting() const {
    if (occupancy() >= all_slots()) return std::nullopt;
    constexpr double tail = 0.01;
    const double load = occupancy() / replicas;
    const double chance = erlang_c(slots, load);
    const double mean_if_waiting = to_seconds(latency) * replicas / (all_slots() - occupancy());
    return Waiting{.chance = tidy(chance),
                   .mean_s = tidy(chance * mean_if_waiting),
                   .p99_s = chance > tail ? tidy(std::log(chance / tail) * mean_if_waiting) : 0};
}

double amplification(double attempts, std::uint32_t layers) {
    return tidy(std::pow(attempts, layers));
}

Duration time_left(Duration total, Duration spent) {
    return std::max(total - spent, Duration::zero());
}

Duration mean_backoffs(const RetrySettings& retry, std::uint32_t retries) {
    const double cap = to_seconds(retry.cap);
    double nominal = to_seconds(retry.base);
    double sum = 0;
    for (std::uint32_t done = 0; done < retries; ++done, nominal = std::min(2 * nominal, cap)) {
        const double spread = nominal * retry.jitter.value_or(0);
        sum += retry.jitter ? (nominal - spread + std::min(nominal + spread, cap)) / 2 : nominal / 2;
    }
    return std::chrono::round<std::chrono::microseconds>(from_seconds(sum));
}

}  // namespace stopbank::plan
