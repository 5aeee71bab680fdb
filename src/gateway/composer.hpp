#pragma once

// Makes the heads that the gateway sends, in both directions. It has room for one at a time: what it returns,
// and the values that it adds, last until its next call.

#include <optional>
#include <string>

#include "gateway/generation.hpp"
#include "gateway/provenance.hpp"
#include "http/message.hpp"
#include "http/text.hpp"
#include "stopbank/call.hpp"

namespace stopbank::gateway {

class Composer {
public:
    struct Answer {
        http::Head& head;
        std::string_view body;
    };

    struct Forwarding {
        const ServedRoute& route;
        const Provenance& provenance;
        const Dispatch& dispatch;
        TimePoint now;
        TimePoint grpc_due;  // a gRPC server ends the whole call then, and not just the wait for its head
    };

    const http::Head& upstream_request(const http::Head& request, const Forwarding& forwarding);

    // `detail` replaces the reason's usual explanation, unless it is empty or a shortage is the cause.
    Answer refusal(const Refused& refused, std::string_view detail, bool grpc);
    // `port` is that of the listener with TLS, or zero.
    Answer redirect_to_https(const http::Head& request, std::uint16_t port);
    Answer cached_fallback(const KeptReply& reply, Duration age);
    Answer static_fallback(const config::StaticFallback& fallback);
    Answer kept(const KeptReply& reply);
    Answer empty(unsigned status);

    // Adds what every reply on the route carries, whoever made it.
    void dress(http::Head& reply, const ServedRoute& route, const std::optional<Quota>& quota);

private:
    void reshape(const config::Route& route);
    void state_time_left(Duration left, Duration grpc_left);
    void describe_caller(const http::Head& request, const Provenance& provenance);
    Answer grpc_refusal(const Refused& refused, std::string_view detail, unsigned status);
    void mark_fallback(Fallback kind);

    http::Head head_;
    std::string target_;
    std::string forwarded_for_;
    std::string certificate_;
    std::string body_;
    std::string quota_policy_;
    std::string quota_state_;
    http::Digits milliseconds_;
    http::Digits grpc_timeout_;
    http::Digits attempt_;
    http::Digits forwards_;
    http::Digits seconds_;
};

}  // namespace stopbank::gateway
