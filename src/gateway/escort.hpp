#pragma once

// An escort stands in for the caller of an exchange, and steers the exchange from the moment its route is
// known: it may hold the request back, answer it itself, and see what the upstream really did.
// It must live until `finish`, which is the exchange's last use of it.

#include <functional>
#include <memory>

#include "gateway/kept_reply.hpp"
#include "gateway/provenance.hpp"
#include "gateway/record.hpp"
#include "http/stream.hpp"
#include "stopbank/call.hpp"

namespace stopbank::gateway {

class Exchange;
struct Workshop;

// Keeps abandoned attempts listening for their replies. It is over when the last of them lets go of it.
struct Vigil {
    Vigil(Duration time, std::size_t bytes, std::function<void(const Vigil&)> then)
        : listen_for(time), max_body_bytes(bytes), on_over(std::move(then)) {}
    Vigil(const Vigil&) = delete;
    Vigil& operator=(const Vigil&) = delete;
    ~Vigil() { on_over(*this); }

    // Where the rest of a late reply goes; null if it is not wanted.
    std::shared_ptr<KeptReply> on_reply(const http::Head& head, bool is_unprocessed) {
        unprocessed += is_unprocessed ? 1 : 0;
        if (!is_unprocessed && reply) return nullptr;
        return (is_unprocessed ? declined : reply) = std::make_shared<KeptReply>(head);
    }

    Duration listen_for;
    std::size_t max_body_bytes;
    std::function<void(const Vigil&)> on_over;
    std::shared_ptr<KeptReply> reply;     // the first whose status is not `unprocessed`
    std::shared_ptr<KeptReply> declined;  // the last whose status is
    std::uint32_t unprocessed = 0;        // how many of those came
};

class Escort : public http::ServerStream {
public:
    // Leads, now or later, to the exchange's `forward`, `refuse` or `answer`, or to a break in the stream.
    virtual void take_over(Exchange& exchange, const Leg& leg) = 0;
    // An attempt is connected. After false, it waits for the exchange's `send_now`.
    virtual bool may_send() { return true; }

    // Each reply to an attempt, as the upstream sent it.
    void on_reply(const http::Head& head, bool unprocessed) {
        reply_ = std::make_shared<KeptReply>(head);
        unprocessed_ = unprocessed;
        ++replies_;
    }

    void keep_vigil(std::shared_ptr<Vigil> vigil) { vigil_ = std::move(vigil); }
    [[nodiscard]] const std::shared_ptr<Vigil>& vigil() const { return vigil_; }

    void finish(const Record& record) {
        // So that it is never over before the escort knows how the exchange ended.
        const std::shared_ptr<Vigil> vigil = std::move(vigil_);
        on_finish(record);
    }

    std::optional<Refused> refused;  // set by the exchange, if that is its answer

protected:
    ~Escort() = default;
    virtual void on_finish(const Record& record) = 0;

    // Whether the exchange's answer was `reply_`.
    [[nodiscard]] bool relayed(const Record& record) const {
        return reply_ && !record.refusal && record.status != 0;
    }
    // Attempts that the upstream may have seen, and did not answer in time.
    [[nodiscard]] std::uint32_t unanswered(const Record& record) const { return record.attempts - replies_; }

    std::shared_ptr<KeptReply> reply_;  // the latest; the exchange fills in only its head
    bool unprocessed_ = false;          // its status promises that nothing was done

private:
    std::uint32_t replies_ = 0;
    std::shared_ptr<Vigil> vigil_;
};

// Chooses the escorts of the requests that need the store. From any worker.
class Registrar {
public:
    static constexpr std::string_view jobs_path = "/.stopbank/jobs/";

    // What it refers to lasts as long as the exchange, but for the caller.
    struct Arrival {
        Workshop& shop;
        http::ServerStream& caller;
        const Generation& generation;
        const Record& record;  // without a route for a request under `jobs_path`
        const Provenance& provenance;
    };

    // Null if the request is an ordinary one.
    virtual Escort* escort_for(const Arrival& arrival) = 0;

protected:
    ~Registrar() = default;
};

}  // namespace stopbank::gateway
