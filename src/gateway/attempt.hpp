#pragma once

// One try at an upstream. It reports to its exchange until that lets go of it; it may then live on alone, to
// hold its permit until the upstream has really finished, and to leave its connection fit for reuse.

#include <memory>
#include <optional>

#include "gateway/escort.hpp"
#include "gateway/kept_reply.hpp"
#include "gateway/workshop.hpp"
#include "http/stream.hpp"
#include "stopbank/call.hpp"

namespace stopbank::gateway {

class Exchange;

class Attempt final : public net::Retirable, private http::Stream::Listener {
public:
    struct Plan {
        Track track = 0;
        const Service* service = nullptr;
        http::Reuse reuse = http::Reuse::any;
        bool grpc = false;
        TimePoint callers_end = never;           // when a gRPC caller gives up
        std::optional<std::uint64_t> writes_to;  // the cached resource that the request may change
    };

    explicit Attempt(Workshop& shop);

    void open(Exchange& exchange, const PinnedGeneration& generation, Endpoint& endpoint, const Plan& plan);

    [[nodiscard]] Track track() const { return plan_.track; }
    [[nodiscard]] const Endpoint& endpoint() const { return *endpoint_; }
    [[nodiscard]] bool sent() const { return sent_; }
    [[nodiscard]] bool congested() const { return stream_->congested(); }
    void send_head(const http::Head& head);
    void send_body(std::string_view bytes) { stream_->send_body(bytes); }
    [[nodiscard]] bool takes_pipe() const { return sent_ && stream_->takes_pipe(); }
    void send_piped(net::Pipe& body) { stream_->send_piped(body); }
    void send_end(const http::Fields& trailers);
    void set_paused(bool paused) { stream_->set_paused(paused); }
    void hold(Permit permit) { permit_ = std::move(permit); }

    // The exchange lets go in one of these ways, or by being told of the end.
    // It will wait no longer: listens for as long as the permit says, or the vigil if there is one.
    void abandon(std::shared_ptr<Vigil> vigil);
    // The reply's head has come. Reads the rest if it is short, into `copy` if there is one.
    void drain(std::shared_ptr<KeptReply> copy);
    void cut();

private:
    void on_head(http::Head& head) override;
    void on_body(std::string_view bytes) override;
    [[nodiscard]] bool passes_pipe_on() const override;
    void on_piped(net::Pipe& body) override;
    void on_end(const http::Fields& trailers) override;
    void on_fault(const http::Fault& fault) override;
    void on_broken(http::Breakage breakage) override;
    void on_writable() override;
    void on_timer();
    void listen_on();
    void on_late_head(const http::Head& head, const Reply& reply);

    [[nodiscard]] Reply summary_of(const http::Head& head) const;
    [[nodiscard]] std::optional<Reply> grpc_reply(const http::Fields& fields) const;
    void give_verdict(const Reply& reply);
    void count_connect_failure(const char* cause);
    void fail(Failure failure);
    void note_write();
    void release();

    Workshop& shop_;
    Exchange* exchange_ = nullptr;
    http::Origin* origin_ = nullptr;  // alive as long as the stream
    http::Stream* stream_ = nullptr;
    const Endpoint* endpoint_ = nullptr;
    Plan plan_;
    bool sent_ = false;
    bool sent_whole_ = false;
    bool answered_ = false;
    bool verdict_follows_ = false;
    std::uint32_t drained_bytes_ = 0;
    TimePoint sent_at_;
    PinnedGeneration generation_;  // outlives the permit
    Permit permit_;
    net::Timer timer_;
    std::shared_ptr<KeptReply> copy_;
    std::shared_ptr<Vigil> vigil_;
    TimePoint vigil_ends_;
};

}  // namespace stopbank::gateway
