#pragma once

// What the processes of a fleet tell each other through the store. Each process has one row: it alone writes
// the row's Report, and only the allocator of the present round writes the row's Entry. No value here is a
// point in time, so no clock is ever compared with another.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "stopbank/time.hpp"

namespace stopbank::policy {

using MemberId = std::int64_t;  // one run of one process

// Of a limit per tenant or address: whose allowance. `everyone` covers all who have no line of their own.
using LineKey = std::uint64_t;
inline constexpr LineKey everyone = 0;

template <typename Value>
using ByLine = std::map<LineKey, Value>;
template <typename Value>
using ByLimit = std::map<std::string, Value, std::less<>>;

// The line that applies to `key`, or null.
template <typename Value>
const Value* line_for(const ByLine<Value>& lines, LineKey key) {
    auto found = lines.find(key);
    if (found == lines.end()) found = lines.find(everyone);
    return found == lines.end() ? nullptr : &found->second;
}

// Whole numbers add up exactly. One request a day still divides among a thousand replicas.
inline constexpr double rate_unit = 1e-8;  // requests a second

inline std::int64_t to_rate_units(double per_second) {
    constexpr double most = 1e16;  // hundreds of these fit in a sum
    return static_cast<std::int64_t>(std::min(per_second / rate_unit, most));
}

struct Amount {
    std::int64_t slots = 0;  // of a rate limit: tokens of its burst
    std::int64_t rate = 0;

    bool operator==(const Amount&) const = default;
    Amount operator+(Amount other) const { return {slots + other.slots, rate + other.rate}; }
    Amount operator-(Amount other) const { return {slots - other.slots, rate - other.rate}; }
};

inline Amount lesser(Amount one, Amount other) {
    return {std::min(one.slots, other.slots), std::min(one.rate, other.rate)};
}

inline Amount greater(Amount one, Amount other) {
    return {std::max(one.slots, other.slots), std::max(one.rate, other.rate)};
}

struct Share {
    Amount full;   // while the lease runs
    Amount floor;  // once it has lapsed; never more than `full`

    bool operator==(const Share&) const = default;
};

// A limit, as one process has it configured.
struct Terms {
    Amount total;
    double slots_per_process = 0;  // the total grows to this in a large fleet
    Duration settle{};             // how long work may go on after its share has ended
    bool keyed = false;            // per tenant or address
};

struct Usage {
    Amount used;  // slots that are taken now, and the rate that lately passed
    Amount demand;
};

struct Claim {
    Share share;  // under the version that the report has seen
    Usage usage;
    std::int64_t returned = 0;  // unspent tokens that this version took away
    Duration standing{};        // how long it has had some slots, or else none
};

struct LimitReport {
    Terms terms;
    ByLine<Claim> claims;  // always has `everyone`
};

enum class Phase : std::uint8_t { starting, serving, retiring, gone };

struct Report {
    std::string replica;
    std::int64_t beat = 0;  // rises with each report; the store ignores one that comes late
    std::int64_t seen = 0;  // the version of the entry that is in force
    Phase phase = Phase::starting;
    Duration lease{};
    Duration forget_after{};
    bool strict = false;
    ByLimit<LimitReport> limits;
};

struct Grant {
    Share share;
    std::int64_t tokens = 0;  // that come with a larger burst
};

// What allocators have observed while a process's reports stood at `beat`.
struct Vigil {
    std::int64_t beat = 0;
    Duration silence{};                   // never more than has really passed
    std::optional<Duration> replaced_at;  // the silence when another process began to serve under its name

    bool operator==(const Vigil&) const = default;
};

struct Entry {
    std::int64_t version = 0;  // of `grants` and `revoked`; 0 until the first
    ByLimit<ByLine<Grant>> grants;
    bool revoked = false;   // only the floors stand
    bool provided = false;  // it has enough of each limit to start serving
    bool greeted = false;   // it has been seen to serve
    std::int64_t processes = 0;
    Vigil vigil;
};

struct Row {
    MemberId member = 0;
    Report report;
    Entry entry;
};

// Tokens that were handed back, and wait for the next holder of their part of the burst.
using TokenPools = ByLimit<ByLine<std::int64_t>>;

}  // namespace stopbank::policy
