#pragma once

// One request at a time, from its arrival to its outcome: the caller, and the part of a gateway that carries
// out the steps of its Call. Each request is tallied exactly once.

#include <array>
#include <cstdint>

#include "plan/clock.hpp"
#include "plan/network.hpp"
#include "plan/replica.hpp"
#include "plan/report.hpp"
#include "stopbank/call.hpp"

namespace stopbank::plan {

// A stream, with its names looked up.
struct Flow {
    const Stream* stream = nullptr;
    std::size_t route = 0;
    std::size_t service = 0;
    bool background = false;  // the delivery of a job, which its depot may repeat
};

class Caller final : Call::Owner, Clock::Target, Network::Sender {
public:
    class Listener {
    public:
        // The caller may be started again, from a later event.
        virtual void on_finished(Caller& caller, std::optional<Duration> useful_after) = 0;

    protected:
        ~Listener() = default;
    };

    Caller(Clock& clock, Network& network, Replica& replica, Listener& listener);

    void start(const Flow& flow, Tally& tally);

    [[nodiscard]] TimePoint arrived() const { return arrived_; }
    // When a service first got the request, or `never`.
    [[nodiscard]] TimePoint first_sent() const { return first_sent_; }
    [[nodiscard]] const Call& call() const { return call_; }

private:
    void on_call_ready() override { advance(); }
    void on_event(std::uint64_t tag) override;
    void on_reply(Track track, unsigned status) override;
    void on_failure(Track track, Failure failure) override;

    void try_once();
    void advance();
    void send(Track track);
    void set_alarm(TimePoint due);
    void end_try(std::uint64_t* heard);

    Clock& clock_;
    Network& network_;
    Replica& replica_;
    Listener& listener_;
    Call call_;
    Flow flow_;
    Tally* tally_ = nullptr;            // none between requests
    std::uint64_t* outcome_ = nullptr;  // the member of the tally for the last thing that the caller heard
    TimePoint arrived_;
    TimePoint first_sent_ = never;
    TimePoint hang_up_at_ = never;
    TimePoint alarm_ = never;
    std::uint32_t tries_ = 0;
    bool calling_ = false;
    std::array<Network::Ticket, max_tracks> tickets_{};
    std::array<unsigned, max_tracks> statuses_{};
};

}  // namespace stopbank::plan
