#pragma once

// What the escorts of callers' requests have in common: they read the whole request, ask the store once, and
// pass the exchange's answer on to the caller.
//
// An intake owns itself until both its exchange and its caller are gone. Work at the store shares that.

#include <memory>

#include "gateway/escort.hpp"
#include "gateway/workshop.hpp"
#include "store/keys.hpp"
#include "store/store.hpp"
#include "writes/allowance.hpp"

namespace stopbank::writes {

struct Means {
    store::Store& store;
    Allowance allowance;
    std::atomic<std::uint64_t> replays = 0;
    std::atomic<std::uint64_t> late_answers = 0;
};

class Intake : public gateway::Escort,
               protected http::Stream::Listener,
               public std::enable_shared_from_this<Intake> {
public:
    using Arrival = gateway::Registrar::Arrival;

    template <class Kind, class... Arguments>
    static gateway::Escort* make(Arguments&&... arguments) {
        const std::shared_ptr<Intake> intake = std::make_shared<Kind>(std::forward<Arguments>(arguments)...);
        intake->self_ = intake;
        return intake.get();
    }

    virtual ~Intake() = default;

protected:
    Intake(Means& means, const Arrival& arrival);

    // The request's head is in. Goes on to `gather`, or refuses.
    virtual void screen(const gateway::Leg& leg) = 0;
    virtual void on_request() = 0;
    // The time set with `timer_` after the request has come. Refuses, as the store is too slow.
    virtual void on_time();
    void gather();

    // Until the caller's deadline, after which `on_time` is called. `done` is called in any case.
    template <class Result, class Work, class Done>
    void ask_store(Work work, Done done) {
        timer_.set(now() + patience());
        asked_ =
            means_.store.submit<Result>(shop_.loop, {.bytes = body_.size()}, std::move(work),
                                        [self = shared_from_this(), done](
                                            store::Commit commit, Result& result) { done(commit, result); });
    }
    // True if the store had not begun on it, and now never will.
    bool withdraw();

    // Each ends the exchange.
    void refuse(Refusal reason, std::string_view detail = {}, Duration wait = {});
    void answer(http::Head& head, std::string_view body);
    void answer_repeat(const store::KeyFinding& finding);

    void take_over(gateway::Exchange& exchange, const gateway::Leg& leg) final;
    void on_finish(const gateway::Record& record) override;
    void send_head(const http::Head& head) override;
    void send_body(std::string_view bytes) override;
    void send_end(const http::Fields& trailers) override;
    void reset() override;
    [[nodiscard]] bool congested() const override { return caller_ != nullptr && caller_->congested(); }
    [[nodiscard]] const http::Caller& caller() const final { return identity_; }
    void on_broken(http::Breakage breakage) override;
    void forget_caller();

    [[nodiscard]] TimePoint now() const { return shop_.loop.now(); }
    [[nodiscard]] const http::Head& head() const { return *record_.request; }

    Means& means_;
    gateway::Workshop& shop_;
    Allowance::Share memory_;
    net::Timer timer_;
    http::ServerStream* caller_;             // null once its stream is over
    gateway::Exchange* exchange_ = nullptr;  // null once it has finished
    const gateway::Record& record_;          // like the generation, only for as long as the exchange
    const gateway::Generation& generation_;
    const std::string certificate_;
    std::string body_;
    http::OwnedHead trailers_;
    TimePoint began_at_ = now();  // after any authentication
    Duration gathering_took_{};

private:
    void set_listener(Stream::Listener& listener) final { listener_ = &listener; }
    void set_paused(bool /*paused*/) final {}
    void on_body(std::string_view bytes) final;
    void on_end(const http::Fields& trailers) final;
    void on_fault(const http::Fault& fault) final { listener_->on_fault(fault); }
    void on_writable() final;
    [[nodiscard]] std::size_t held_bytes(TimePoint unmoved_since) const final {
        return !whole_ && began_at_ <= unmoved_since ? body_.capacity() : 0;
    }

    [[nodiscard]] bool has_room_for(std::uint64_t body_bytes);
    [[nodiscard]] Duration patience() const;
    void await_body();
    void retire_if_over();

    std::shared_ptr<Intake> self_;
    http::Caller identity_;
    Stream::Listener* listener_ = nullptr;
    bool whole_ = false;
    std::weak_ptr<store::Task> asked_;
    const http::Fields* replayed_trailers_ = nullptr;
};

}  // namespace stopbank::writes
