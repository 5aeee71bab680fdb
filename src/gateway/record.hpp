#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gateway/generation.hpp"
#include "http/message.hpp"
#include "stopbank/call.hpp"

namespace stopbank::gateway {

// What became of one request: the source of both its counters and its line in the access log.
struct Record {
    TimePoint arrived_at;
    TimePoint answered_at = never;  // when the head of a relayed reply went to the caller
    std::string_view client;
    std::string_view tenant;
    const http::Head* request = nullptr;  // absent when none could be read
    const ServedRoute* route = nullptr;
    const Service* service = nullptr;
    std::string_view endpoint;  // whose reply was relayed
    Outcome outcome = Outcome::cancelled;
    std::optional<Refusal> refusal;
    std::optional<Shortage> shortage;  // the gateway's own, behind the refusal
    std::optional<Fallback> fallback;
    bool missed_deadline = false;
    unsigned status = 0;  // as sent to the caller
    std::uint32_t attempts = 0;
    Duration queued{};
    std::uint64_t body_bytes = 0;

    void note(const Refused& refused) {
        refusal = refused.reason;
        shortage = refused.shortage;
        missed_deadline = refused.reason == Refusal::deadline_exceeded ||
                          (refused.reason == Refusal::outcome_unknown && refused.timed_out);
    }
};

void count(const Record& record, const Generation& generation, std::size_t worker, TimePoint now);

}  // namespace stopbank::gateway
