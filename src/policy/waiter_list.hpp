#pragma once

#include "stopbank/detail/call_parts.hpp"

namespace stopbank::policy {

// Waiters in order of arrival, linked through themselves. A waiter is in one list at most.
struct WaiterList {
    Waiter* oldest = nullptr;
    Waiter* newest = nullptr;

    void push(Waiter& waiter) {
        waiter.older = newest;
        waiter.newer = nullptr;
        (newest != nullptr ? newest->newer : oldest) = &waiter;
        newest = &waiter;
    }

    void erase(Waiter& waiter) {
        (waiter.older != nullptr ? waiter.older->newer : oldest) = waiter.newer;
        (waiter.newer != nullptr ? waiter.newer->older : newest) = waiter.older;
    }
};

}  // namespace stopbank::policy
