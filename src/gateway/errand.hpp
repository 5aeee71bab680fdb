#pragma once

// A request of the gateway's own. It goes through an ordinary exchange, so under the route's rate limits,
// breaker, admission and retries, and its reply is collected in memory. It gets no fallback, and is neither
// logged nor counted among the route's requests.

#include "gateway/escort.hpp"
#include "gateway/workshop.hpp"

namespace stopbank::gateway {

class Errand final : public Escort {
public:
    // What it refers to must last until the errand is done.
    struct Order {
        const ServedRoute* route = nullptr;
        const Leg* leg = nullptr;  // null: the route's own, subject to its flags
        const http::Head* head = nullptr;
        std::string_view body;
        const http::Fields* trailers = nullptr;
        const http::Caller* caller = nullptr;
        std::string_view tenant;
        bool background = false;  // nobody is waiting: it yields to live requests, and makes one attempt
        std::size_t max_reply_bytes = std::size_t{1} << 20U;
        std::function<bool()> may_send;  // see Escort; may be empty
    };

    struct Result {
        const Record& record;
        // As the upstream sent it. Null after a refusal; not `whole` if it broke off or was too large.
        std::shared_ptr<KeptReply> reply;
        std::optional<Refused> refused;
        bool unanswered = false;  // an attempt may have been seen, and got no reply
    };

    // An errand is used once. This is called once, perhaps from within `start` or `cancel`. It may destroy
    // the errand.
    using Done = std::function<void(const Result&)>;

    void start(Workshop& shop, const PinnedGeneration& generation, Order order, Done done);
    // These do nothing once it is done.
    void send_now(Duration waited);
    void cancel();

    [[nodiscard]] const Order& order() const { return order_; }

private:
    void take_over(Exchange& exchange, const Leg& leg) override;
    bool may_send() override { return !order_.may_send || order_.may_send(); }
    void on_finish(const Record& record) override;

    void set_listener(Listener& listener) override { listener_ = &listener; }
    [[nodiscard]] const http::Caller& caller() const override { return *order_.caller; }
    void send_head(const http::Head& /*head*/) override {}
    void send_body(std::string_view bytes) override;
    void send_end(const http::Fields& trailers) override;
    void reset() override {}
    [[nodiscard]] bool congested() const override { return false; }
    void set_paused(bool /*paused*/) override {}

    Order order_;
    Done done_;
    Exchange* exchange_ = nullptr;  // while it runs
    Listener* listener_ = nullptr;
    bool too_large_ = false;
};

}  // namespace stopbank::gateway
