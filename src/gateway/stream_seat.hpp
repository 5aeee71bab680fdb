#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace stopbank::gateway {

// How many WebSockets and long streams an upstream has open, on all workers.
using StreamCount = std::atomic<std::uint32_t>;

struct LeaveSeat {
    void operator()(StreamCount* count) const { --*count; }
};

using StreamSeat = std::unique_ptr<StreamCount, LeaveSeat>;

// Empty when all are taken.
inline StreamSeat take_seat(StreamCount& count, std::uint32_t seats) {
    std::uint32_t taken = count;
    do {
        if (taken >= seats) return nullptr;
    } while (!count.compare_exchange_weak(taken, taken + 1));
    return StreamSeat(&count);
}

}  // namespace stopbank::gateway
