#pragma once

#include <atomic>
#include <type_traits>

namespace stopbank::gateway {

// Adds to a count that threads share, unless that would take it past `most`.
template <class Number>
[[nodiscard]] bool add_within(std::atomic<Number>& count, std::type_identity_t<Number> amount,
                              std::type_identity_t<Number> most) {
    for (Number held = count; held + amount <= most;) {
        if (count.compare_exchange_weak(held, held + amount)) return true;
    }
    return false;
}

}  // namespace stopbank::gateway
