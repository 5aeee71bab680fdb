#pragma once

// One request from its head to the last byte of its answer. The policy's Call decides; this carries it out.
//
//     screening -> gathering (a small body) -> calling -> relaying
//
// Any phase may end in an answer of the gateway's own. Every path ends in `finish`, exactly once, and no
// member is touched after it. The request's side is in exchange_request.cpp, the attempts in
// exchange_call.cpp, and the answer in exchange_reply.cpp. What an escort may do is in exchange_escort.cpp,
// and authentication and buffering are in exchange_filters.cpp.

#include <array>
#include <memory>

#include "gateway/attempt.hpp"
#include "gateway/cache_visit.hpp"
#include "gateway/workshop.hpp"
#include "net/buffer.hpp"

namespace stopbank::gateway {

class Errand;

class Exchange final : public net::Retirable, private http::Stream::Listener, private Call::Owner {
public:
    explicit Exchange(Workshop& shop);

    void start(http::ServerStream& caller, const http::Head& head, const PinnedGeneration& generation);
    void reject(http::ServerStream& caller, const http::Fault& fault, const PinnedGeneration& generation);

    void run(Errand& errand, const PinnedGeneration& generation);

    // From an escort. `begin_call` starts the deadline and applies what needs no body.
    [[nodiscard]] std::optional<Refused> begin_call(const Leg& leg, bool background);
    // The whole request. The time `excused` is not charged to the deadline, nor is the time `waited`.
    void forward(std::string_view body, const http::Fields& trailers, Duration excused);
    void send_now(Duration waited);
    void refuse(const Refused& refused, std::string_view detail = {});
    void answer(const Composer::Answer& answer, Outcome outcome);

    // An escort may ask for this too, for a request with no route of its own. It then takes over afresh.
    void authenticate(const ServedRoute& route);
    // From the authentication check. After on_allowed, the rest of the request follows.
    void on_allowed(const http::Head& request);
    void on_denied(const KeptReply& reply);
    void on_unchecked(const Refused& refused, std::string_view detail);

    // From the request's buffer. The body follows on_buffered; it has no length if trailers follow it.
    void on_buffered(std::optional<std::uint64_t> length);
    void on_unbufferable(std::string_view detail);

    // From the attempts. After on_reply_end or on_failure the attempt is gone.
    void on_upstream_writable(Attempt& attempt);
    void on_interim(const http::Head& head);
    void on_reply(Attempt& attempt, http::Head& head, const Reply& reply);
    void on_reply_body(Attempt& attempt, std::string_view bytes);
    [[nodiscard]] bool passes_reply_pipe_on() const;
    void on_reply_piped(Attempt& attempt, net::Pipe& body);
    void on_verdict(const Reply& reply) { verdict_ = reply.status; }
    void on_reply_end(Attempt& attempt, const http::Fields& trailers);
    void on_failure(Attempt& attempt, Failure failure);

private:
    enum class Phase : std::uint8_t { screening, gathering, calling, relaying };

    // The request.
    void begin(http::ServerStream& caller, const PinnedGeneration& generation);
    void identify();
    void redirect();
    void admit();
    // Each side of a conversation waits for the other, so neither can be buffered.
    [[nodiscard]] bool may_buffer() const {
        return record_.route->filtered && !grpc_ && !request_->websocket;
    }
    void buffer_request();
    void buffer_response();
    void visit_cache();
    [[nodiscard]] const Switch* active_switch();
    void heed_flags();
    void screen(const Leg& leg);
    bool hand_over(const Leg& leg);
    void adopt(Escort& escort);
    void on_body(std::string_view bytes) override;
    [[nodiscard]] Attempt* sole_attempt() const;
    [[nodiscard]] bool passes_pipe_on() const override;
    void on_piped(net::Pipe& body) override;
    void on_end(const http::Fields& trailers) override;
    void on_fault(const http::Fault& fault) override;
    void on_broken(http::Breakage breakage) override;
    [[nodiscard]] std::size_t held_bytes(TimePoint unmoved_since) const override;
    void keep_for_resending(std::string_view bytes);
    void wait();
    bool pace_body();
    void become_stream();
    void excuse_wait();
    void on_timer();

    // The attempts.
    void on_call_ready() override { drive(); }
    void drive();
    void dispatch(Track track);
    void transmit(Attempt& attempt);
    [[nodiscard]] TimePoint grpc_due() const;
    Attempt& take_attempt(Track track);
    void abandon(Track track);
    void on_refused();
    void stop_call();

    // The answer.
    void relay(Attempt& attempt);
    void pace_reply(Attempt& attempt);
    void on_writable() override;
    bool fall_back();
    void mark_retried(http::Head& head) const;
    void end_overdue_call();
    void break_off();
    void finish(Outcome outcome);

    static bool is_failure(unsigned status) { return status >= 500 && status != 501 && status != 505; }
    static Outcome outcome_of(unsigned status) { return status >= 500 ? Outcome::error : Outcome::useful; }
    // For a wait that nobody knows the end of. It only keeps callers from returning at once and together.
    Duration sometime_soon() { return from_seconds(shop_.lane.random().between(5, 15)); }
    [[nodiscard]] TimePoint now() const { return shop_.loop.now(); }

    Workshop& shop_;
    http::ServerStream* caller_ = nullptr;
    Escort* escort_ = nullptr;  // if there is one, it is also the caller
    Phase phase_ = Phase::screening;
    bool grpc_ = false;
    bool is_errand_ = false;
    bool began_call_ = false;
    bool streaming_ = false;  // the call has been told so
    bool buffering_ = false;  // none of the body comes until all of it has
    bool request_ended_ = false;
    bool owes_continue_ = false;
    bool resendable_ = false;  // `body_` holds all of the body so far
    std::array<Attempt*, max_tracks> attempts_{};
    Attempt* set_aside_ = nullptr;     // only while its head is being handled
    http::Head* reply_ = nullptr;      // likewise
    TimePoint waiting_since_ = never;  // on the request's body
    TimePoint stalled_since_ = never;  // since the upstream last took any of it
    TimePoint ends_by_ = never;        // when the caller has bounded the whole call
    Duration authenticated_in_{};
    std::uint64_t received_bytes_ = 0;
    unsigned verdict_ = 0;  // the last reply's status, or what its gRPC status amounts to
    Provenance provenance_;
    Record record_;
    PinnedGeneration generation_;  // outlives the call
    net::Timer timer_;
    http::OwnedHead request_;
    Call call_;
    net::Buffer body_;
    StreamSeat seat_;
    std::unique_ptr<http::OwnedHead> trailers_;
    std::unique_ptr<CacheVisit> cache_;
    std::shared_ptr<KeptReply> last_reply_;  // set aside for a retry
};

}  // namespace stopbank::gateway
