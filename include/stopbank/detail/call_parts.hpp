#pragma once

// The private parts of Call and Permit. They stand here so that neither needs the heap.

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "stopbank/time.hpp"

namespace stopbank {
class Call;
}

namespace stopbank::policy {

class Inbox;
class Instance;
class LaneState;
class RouteState;
struct Flow;
struct Sample;

// A hash of a tenant's name. Never 0.
using TenantId = std::uint64_t;
// One bit for each endpoint. Beyond 64 they share bits, so a retry avoids a few more than it must.
using EndpointMask = std::uint64_t;

// The classes in order of Priority, and then background work.
using Tier = std::uint8_t;
inline constexpr Tier background_tier = 3;

// A call as the queue sees it. While `verdict` is `waiting`, the admission lock guards all of it; after
// that, the inbox's lock guards the links.
struct Waiter {
    enum class Verdict : std::uint8_t { waiting, granted, overloaded, queue_full };

    const RouteState* route = nullptr;
    TenantId tenant = 0;
    std::string_view tenant_name;
    std::uint64_t bytes = 0;
    Call* call = nullptr;
    Inbox* inbox = nullptr;

    TimePoint since;
    TimePoint give_up_at;
    Duration work{};  // how long it is expected to hold a slot; zero if unknown
    Flow* flow = nullptr;
    Waiter* older = nullptr;
    Waiter* newer = nullptr;
    std::atomic<Verdict> verdict = Verdict::waiting;
    bool in_inbox = false;
    Tier tier = 0;

    [[nodiscard]] bool background() const { return tier == background_tier; }
};

// A call's leave to pass the breaker. The generation keeps a late result from deciding a newer state.
struct BreakerPass {
    enum class Kind : std::uint8_t { none, ordinary, probe };

    std::uint32_t generation = 0;
    Kind kind = Kind::none;
};

// What the latest attempt showed of the upstream; `none` where it is not to blame.
enum class Fault : std::uint8_t { none, reply, connect, reset, timeout };

// What an attempt showed of its endpoint.
enum class Finding : std::uint8_t {
    nothing,
    answered,
    throttled,    // 429
    pushed_back,  // 503
    failed,       // another 5xx, or a reset
    unreachable,
    silent,
    mishap,  // a stale connection, or our own shortage
};

// How the latest attempt to get no reply ended.
enum class Loss : std::uint8_t { none, failed, timed_out };

// What a failed attempt shows, and what may follow it.
struct Sequel {
    Finding finding = Finding::mishap;
    bool retryable = false;
    bool at_once = false;  // with no backoff, and free of the retry budget
    bool counts = true;    // towards the route's `attempts`, if it is resent at once
};

// Why and how an attempt is abandoned.
struct Parting {
    bool sent = false;
    bool write = false;
    bool blamed = false;
    bool overtaken = false;  // the other track has answered
};

struct Hold {
    const RouteState* route = nullptr;
    LaneState* lane = nullptr;
    TenantId tenant = 0;
    TimePoint sent;
    Duration excused{};
    TimePoint linger_until = TimePoint::min();
    std::uint32_t in_flight = 0;
    Tier tier = 0;
    bool awaiting = false;  // the adaptive limit still counts it
    bool answered = false;
    bool streaming = false;
    bool verdict_follows = false;
    // The call's, while the verdict follows.
    bool slow = false;
    BreakerPass pass;
};

struct Progress {
    enum class Stage : std::uint8_t {
        ended,
        ready,   // wants another attempt
        paused,  // until `resume_at`
        queued,  // until `resume_at` at most
        flying,  // wants nothing but a reply; looks at a second track at `resume_at`
    };

    TimePoint due;
    Duration given{};  // the whole time that the call had
    std::string_view address;
    TimePoint resume_at = never;
    TimePoint first_sent;
    Duration queued{};
    EndpointMask tried = 0;
    EndpointMask unreachable = 0;
    BreakerPass pass;
    std::uint32_t used = 0;  // of the route's `attempts`
    std::uint32_t seen = 0;
    unsigned status = 0;  // of the latest reply
    Stage stage = Stage::ended;
    Fault fault = Fault::none;

    // About the request.
    bool safe = true;
    bool repeatable = true;  // may be sent again after the upstream may have seen it
    bool resendable = true;
    bool already_retried = false;

    // About the next attempt.
    bool seated = false;       // its slots are taken
    bool prepaid = false;      // its budgets are charged
    bool owes_tokens = false;  // it was told to ask a rate limit again
    bool pause_takes_room = false;
    bool in_lobby = false;
    bool probes_backpressure = false;
    bool fresh_connection = false;

    // About those so far.
    bool resent_stale = false;
    std::uint8_t resent_unseen = 0;
    bool had_second_track = false;
    Loss loss = Loss::none;
    bool in_doubt = false;  // a write may have been seen and got no answer
    bool reply_kept = false;
    bool lacked_socket = false;
    std::optional<std::uint8_t> answer;  // the track whose reply is relayed
};

}  // namespace stopbank::policy
