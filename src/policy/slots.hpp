#pragma once

// A count of attempts with an optional ceiling. It counts even without one, so that a ceiling which
// appears later is exact from its first moment.
//
// No wake-up is lost, because all of these operations are sequentially consistent: a waiter registers and
// then tries to take; whoever gives back then looks for waiters. One of the two sees the other.

#include <atomic>
#include <cstdint>
#include <limits>
#include <optional>

namespace stopbank::policy {

class Slots {
public:
    static constexpr std::uint32_t unlimited = std::numeric_limits<std::uint32_t>::max();

    [[nodiscard]] bool try_take() {
        const std::uint32_t max = max_;
        if (max == unlimited) {
            ++held_;
            return true;
        }
        for (std::uint32_t held = held_; held < max;) {
            if (held_.compare_exchange_weak(held, held + 1)) return true;
        }
        return false;
    }
    void give_back() { --held_; }

    void add_waiter() { ++waiters_; }
    void remove_waiter() { --waiters_; }
    [[nodiscard]] std::uint32_t waiters() const { return waiters_; }
    // Demand that left no waiter behind.
    void note_refusal() { refusals_.fetch_add(1, std::memory_order_relaxed); }
    [[nodiscard]] std::uint32_t take_refusals() { return refusals_.exchange(0); }
    // A free slot here may be owed to a waiter.
    [[nodiscard]] bool contended() const { return waiters_ != 0 && capped(); }

    void set_max(std::optional<std::uint32_t> max) { max_ = max.value_or(unlimited); }
    [[nodiscard]] std::uint32_t ceiling() const { return max_; }
    [[nodiscard]] std::optional<std::uint32_t> max() const {
        const std::uint32_t max = max_;
        return max == unlimited ? std::nullopt : std::optional(max);
    }
    [[nodiscard]] bool capped() const { return max_ != unlimited; }
    [[nodiscard]] bool has_room() const { return held_ < max_; }
    [[nodiscard]] bool overdrawn() const { return held_ > max_; }
    [[nodiscard]] std::uint32_t held() const { return held_; }

private:
    std::atomic<std::uint32_t> held_ = 0;
    std::atomic<std::uint32_t> max_ = unlimited;
    std::atomic<std::uint32_t> waiters_ = 0;
    std::atomic<std::uint32_t> refusals_ = 0;
};

}  // namespace stopbank::policy
