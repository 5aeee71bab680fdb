#pragma once

// What the adaptive limit is told about an upstream.

#include <cstdint>

#include "stopbank/time.hpp"

namespace stopbank::policy {

// One attempt, reported once: when it stops counting as in flight.
struct AttemptSample {
    enum class End : std::uint8_t {
        answered,     // a reply that the service worked for, in time or late, 4xx included
        pushed_back,  // 429 or 503
        failed,       // another 5xx, a reset or a failed connection: its latency means nothing
        unanswered,   // we stopped listening, so `latency` is only a lower bound
    };

    TimePoint sent;
    Duration latency{};
    Duration allowed{};           // the route's deadline, whatever the caller asked for
    std::uint32_t in_flight = 1;  // when it was sent, itself included
    std::uint32_t route = 0;      // a hash of the name
    std::uint32_t tenant = 0;     // a hash of the name
    End end = End::answered;
};

struct UpstreamLoad {
    std::uint32_t in_flight = 0;  // attempts that await the head of a reply, lingering ones included
    std::uint32_t queued = 0;
    std::uint64_t shed = 0;  // running total of the calls that the queue has refused
};

}  // namespace stopbank::policy
