#pragma once

// The way of one request through the policies, as a state machine that does no I/O.
//
//     if (call.begin(...)) -> refused at once; otherwise read a small body, then:
//     repeat call.next(now) and carry out each step, until it says `wait`, `relay` or `refuse`;
//     after `wait`, repeat when wake_at() comes, when the owner is told to, or after reporting an event.

#include <cstdint>
#include <optional>
#include <string_view>

#include "stopbank/lane.hpp"
#include "stopbank/policy.hpp"
#include "stopbank/refusal.hpp"

namespace stopbank {

// The views must outlive the call.
struct CallRequest {
    std::string_view tenant;
    std::string_view address;         // the client's
    std::optional<Duration> timeout;  // the caller's time left; it can only shorten the route's deadline
    bool safe = true;                 // GET, HEAD or OPTIONS
    bool has_idempotency_key = false;
    bool already_retried = false;  // an outer layer is retrying, so this one does not
    std::uint64_t bytes = 0;       // held while it waits in a queue
};

struct Reply {
    unsigned status = 200;
    std::optional<Duration> retry_after;
    bool retry_forbidden = false;  // an inner gateway has done the retrying
};

enum class Failure : std::uint8_t {
    connect,  // refused, unreachable or too slow to accept: nothing was sent
    reset,    // the connection broke, or the reply made no sense
    stale,    // a reused connection closed before any byte of a reply, as idle ones do
    local,    // our own shortage, of descriptors or ports: nothing was sent, and the upstream is not at fault
};

// The state of the tightest rate limit that a call met.
struct Quota {
    std::uint64_t limit = 0;
    Duration window{};
    std::uint64_t remaining = 0;
    Duration reset{};
};

struct Refused {
    Refusal reason = Refusal::overloaded;
    Duration retry_after{};  // jittered; zero where waiting would not help
    bool timed_out = false;  // tells the two kinds of `outcome_unknown` apart
    bool reply_stands =
        false;  // the retry that a reply was set aside for never ran, so that reply is the truth
};

// An attempt's hold on its slots and its endpoint. Destroying it frees them.
class Permit {
public:
    Permit();
    Permit(Permit&&) noexcept;
    Permit& operator=(Permit&&) noexcept;
    ~Permit();

    // For an abandoned attempt: until when to keep its connection and listen. A past time means close now.
    [[nodiscard]] TimePoint linger_until() const;
    // The head of a reply came after all.
    void on_late_reply(const Reply& reply, TimePoint now);
};

// A call has at most two attempts under way, the second being a hedge.
inline constexpr std::size_t max_tracks = 2;
using Track = std::uint8_t;

struct Step {
    enum class Kind : std::uint8_t {
        wait,
        send,       // start dispatch(track)
        abandon,    // no reply is wanted on the track any more; take its permit
        set_aside,  // the track's reply will be retried; take its permit, and keep the reply in case it
                    // stands
        relay,      // final: the track's reply is the answer; take its permit and hold it to the last byte
        refuse,     // final: see refused()
    };
    Kind kind = Kind::wait;
    Track track = 0;
};

struct Dispatch {
    Endpoint* endpoint = nullptr;  // alive as long as the track's permit
    TimePoint due;                 // the time that the upstream has for this attempt
    std::uint32_t number = 1;      // counts the attempts that an upstream may have seen
    bool fresh_connection = false;
};

class Call {
public:
    class Owner {
    public:
        // From Lane::run: the call has news, so ask for its next step.
        virtual void on_call_ready() = 0;

    protected:
        ~Owner() = default;
    };

    Call(Lane& lane, Owner& owner);
    ~Call();

    // Starts the deadline and applies what can be decided from the head alone. False: see refused().
    // The route's Policy must outlive the call and its permits. A call that has ended may begin again.
    [[nodiscard]] bool begin(const Route& route, const CallRequest& request, TimePoint now);
    [[nodiscard]] Step next(TimePoint now);
    [[nodiscard]] TimePoint wake_at() const;

    // Before the first step: the part of the body read so far also waits in the queue.
    void add_bytes(std::uint64_t bytes);
    // Time spent on the caller's own body: moves every deadline, and is left out of the latency.
    void excuse(Duration waited);
    // The body has outgrown what is kept of it, so no further attempt can be made.
    void forbid_resend();

    // From now on the upstream may have seen the request. Comes before any reply, reset or stale connection.
    void on_sent(Track track);
    void on_reply(Track track, const Reply& reply, TimePoint now);
    // Frees the track's permit.
    void on_failure(Track track, Failure failure, TimePoint now);
    // The caller has gone. The steps that follow abandon each attempt and end in `refuse`; none is `wait`.
    void cancel(TimePoint now);

    [[nodiscard]] const Dispatch& dispatch(Track track) const;
    [[nodiscard]] Permit take_permit(Track track);
    [[nodiscard]] const Refused& refused() const;
    [[nodiscard]] const std::optional<Quota>& quota() const;
    [[nodiscard]] std::uint32_t attempts() const;  // that an upstream may have seen
    [[nodiscard]] Duration time_queued() const;
};

}  // namespace stopbank
