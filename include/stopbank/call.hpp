#pragma once

// The way of one request through the policies, as a state machine that does no I/O.
//
//     if (call.begin(...)) -> refused at once; otherwise read a small body, then:
//     repeat call.next(now) and carry out each step, until it says `wait`, `relay` or `refuse`;
//     after `wait`, repeat when wake_at() comes, when the owner is told to, or after reporting an event.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "stopbank/detail/call_parts.hpp"
#include "stopbank/lane.hpp"
#include "stopbank/policy.hpp"
#include "stopbank/refusal.hpp"

namespace stopbank {

// The views must outlive the call.
struct CallRequest {
    std::string_view tenant{};
    std::string_view address{};         // the client's
    std::optional<Duration> timeout{};  // the caller's time left; it can only shorten the route's deadline
    Duration spent{};                   // of the deadline, before the call began
    bool safe = true;                   // GET, HEAD or OPTIONS
    bool has_idempotency_key = false;
    bool already_retried = false;  // an outer layer is retrying, so this one does not
    std::uint64_t bytes = 0;       // held while it waits in a queue
    // Nobody waits for it. It yields to live calls, in the queue and at rate limits, but for a tenth; it may
    // wait for one deadline, and its deadline starts afresh when it is first sent.
    bool background = false;
};

struct Reply {
    unsigned status = 200;
    std::optional<Duration> retry_after{};
    bool retry_forbidden = false;  // an inner gateway has done the retrying
    bool verdict_follows = false;  // the head is fine; Permit::on_verdict will say how the call ended
};

enum class Failure : std::uint8_t {
    connect,  // refused, unreachable or too slow to accept: nothing was sent
    reset,    // the connection broke, or the reply made no sense
    stale,    // a reused connection closed before any byte of a reply, as idle ones do
    local,    // our own shortage, of descriptors or ports: nothing was sent, and the upstream is not at fault
    unseen,   // it was sent, but the upstream promised that it never processed it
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
    // The retry that a reply was set aside for never ran, so that reply is the truth.
    bool reply_stands = false;
    // The outcome that is unknown is that of an earlier request with the same key.
    bool on_record = false;
    std::optional<Shortage> shortage{};
};

// An attempt's hold on its slots and its endpoint. Destroying it frees them.
class Permit {
public:
    Permit() = default;
    Permit(Permit&& other) noexcept = default;
    Permit& operator=(Permit&& other) noexcept;
    ~Permit() {
        if (endpoint_) release();
    }

    // For an abandoned attempt: until when to keep its connection and listen. A past time means close now.
    [[nodiscard]] TimePoint linger_until() const { return hold_.linger_until; }
    // The head of a reply came after all.
    void on_late_reply(const Reply& reply, TimePoint now);
    // After a reply with `verdict_follows`: the outcome that the breaker and endpoint health go by. A permit
    // that is dropped without it teaches them nothing.
    void on_verdict(const Reply& reply, TimePoint now);

private:
    friend class Call;

    [[nodiscard]] Duration elapsed(TimePoint now) const { return now - hold_.sent - hold_.excused; }
    [[nodiscard]] bool overdue(TimePoint now) const;
    // Its own thread was late for much of that time.
    [[nodiscard]] bool clouded(TimePoint now) const;
    void stop_awaiting(policy::Finding finding, TimePoint now);
    void abandon(policy::Parting parting, TimePoint now);
    policy::Sample& report(policy::Finding finding, bool stops_awaiting, TimePoint now);
    void release();
    void release_endpoint();

    std::shared_ptr<policy::Instance> endpoint_;  // null in an empty permit
    policy::Hold hold_;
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
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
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
    void forbid_resend() { progress_.resendable = false; }

    // The attempt under way is a long stream that waits on its caller. It gives up its adaptive slot, says
    // nothing about latency, and is neither hedged nor taken for hung.
    void on_streaming(TimePoint now);

    // From now on the upstream may have seen the request. Comes before any reply, reset or stale connection.
    void on_sent(Track track);
    void on_reply(Track track, const Reply& reply, TimePoint now);
    // Frees the track's permit.
    void on_failure(Track track, Failure failure, TimePoint now);
    // The caller has gone. The steps that follow abandon each attempt and end in `refuse`; none is `wait`.
    void cancel(TimePoint now);

    [[nodiscard]] const Dispatch& dispatch(Track track) const { return attempts_[track].dispatch; }
    [[nodiscard]] Permit take_permit(Track track) { return std::move(attempts_[track].permit); }
    [[nodiscard]] const Refused& refused() const { return refused_; }
    [[nodiscard]] const std::optional<Quota>& quota() const { return quota_; }
    // Whether the request could ever be sent again once the upstream has seen it, so is worth keeping.
    [[nodiscard]] bool may_resend() const;
    // Those that an upstream may have seen.
    [[nodiscard]] std::uint32_t attempts() const { return progress_.seen; }
    [[nodiscard]] Duration time_queued() const { return progress_.queued; }

private:
    friend class policy::LaneState;

    struct Attempt {
        // The last two await their step.
        enum class State : std::uint8_t { none, flying, unwanted, set_aside };

        State state = State::none;
        bool sent = false;
        Permit permit;
        Dispatch dispatch;
    };

    // The way to the next attempt.
    bool draw_tokens(bool for_attempt, TimePoint now);
    bool pass_lag(TimePoint now);
    bool pass_breaker(TimePoint now);
    bool advance(TimePoint now);
    void pause(TimePoint until, bool takes_room);
    bool sit_out_pause(TimePoint now);
    bool pass_backpressure(TimePoint now);
    bool take_slots(TimePoint now);
    bool hear_from_queue(TimePoint now);
    bool obey(policy::Waiter::Verdict verdict, TimePoint now);
    bool draw_owed_tokens(TimePoint now);
    bool charge_budgets(TimePoint now);
    Step send(TimePoint now);

    // What follows an attempt.
    bool extend(Attempt& attempt, TimePoint now);
    Step time_out(Track track, TimePoint now);
    Step part_with(Track track, TimePoint now);
    policy::Sequel judge(Failure failure, Attempt& attempt, TimePoint now);
    void after_loss(bool retryable, TimePoint now);
    bool plan_retry(std::optional<Duration> retry_after, TimePoint now);
    bool afford_retry(TimePoint now);
    void consider_second_track(TimePoint now);
    bool looks_stuck(const Permit& permit, TimePoint now);
    [[nodiscard]] TimePoint first_look(std::size_t endpoints, TimePoint now) const;
    [[nodiscard]] bool has_attempts_left() const;
    [[nodiscard]] bool may_reissue() const;

    // The end.
    bool stop(Refusal reason, TimePoint now, Duration retry_after = {});
    [[nodiscard]] std::optional<Shortage> shortage_behind(Refusal reason) const;
    void finish(TimePoint now);
    void tell_breaker(TimePoint now);
    void stop_seeking();
    void leave_lobby(TimePoint now);
    void return_slots();
    void clear();

    [[nodiscard]] TimePoint last_start(TimePoint now) const;
    [[nodiscard]] policy::Hold new_hold(TimePoint now) const;
    [[nodiscard]] bool seeking() const;
    [[nodiscard]] const Attempt* flying() const;
    [[nodiscard]] const policy::RouteState& route() const { return *waiter_.route; }

    policy::LaneState& lane_;
    Owner& owner_;
    policy::Progress progress_;
    policy::Waiter waiter_;
    std::array<Attempt, max_tracks> attempts_;
    Refused refused_;
    std::optional<Quota> quota_;
};

}  // namespace stopbank
