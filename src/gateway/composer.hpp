#pragma once

// Makes the heads that the gateway sends, in both directions. It has room for one at a time: what it returns,
// and the values that it adds, last until its next call.

#include <optional>
#include <string>

#include "gateway/generation.hpp"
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

    const http::Head& upstream_request(const http::Head& request, const ServedRoute& route,
                                       const Dispatch& dispatch, std::string_view client, TimePoint now);

    // `detail` replaces the reason's usual explanation, unless it is empty.
    Answer refusal(const Refused& refused, std::string_view detail);
    Answer cached_fallback(const KeptReply& reply, Duration age);
    Answer static_fallback(const config::StaticFallback& fallback);
    Answer kept(const KeptReply& reply);
    Answer empty(unsigned status);

    // Adds what every reply on the route carries, whoever made it.
    void dress(http::Head& reply, const ServedRoute& route, const std::optional<Quota>& quota);

private:
    void reshape(const config::Route& route);
    void state_time_left(Duration left);
    void describe_caller(const http::Head& request, std::string_view client);
    void mark_fallback(Fallback kind);

    http::Head head_;
    std::string target_;
    std::string forwarded_for_;
    std::string body_;
    std::string quota_policy_;
    std::string quota_state_;
    http::Digits milliseconds_;
    http::Digits grpc_timeout_;
    http::Digits attempt_;
    http::Digits forwards_;
    http::Digits seconds_;
};

// How many more intermediaries may pass the request on, for the methods that heed such a count.
std::optional<std::uint64_t> forwards_left(const http::Head& request);

}  // namespace stopbank::gateway
