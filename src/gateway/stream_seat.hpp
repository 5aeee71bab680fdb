#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "gateway/bounded_count.hpp"

namespace stopbank::gateway {

// How many WebSockets and long streams an upstream has open, on all workers.
using StreamCount = std::atomic<std::uint32_t>;

struct LeaveSeat {
    void operator()(StreamCount* count) const { --*count; }
};

using StreamSeat = std::unique_ptr<StreamCount, LeaveSeat>;

// Empty when all are taken.
inline StreamSeat take_seat(StreamCount& count, std::uint32_t seats) {
    return StreamSeat(add_within(count, 1, seats) ? &count : nullptr);
}

}  // namespace stopbank::gateway
