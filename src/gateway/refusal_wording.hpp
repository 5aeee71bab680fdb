#pragma once

// What a caller is told of each refusal.

#include <string_view>

#include "stopbank/call.hpp"

namespace stopbank::gateway {

struct Wording {
    unsigned status = 0;
    std::string_view proxy_status;
    std::string_view detail;
};

Wording wording_of(const Refused& refused);
std::string_view wording_of(Shortage shortage);

// Whether the refusal is a 4xx, or the like for gRPC.
bool blames_caller(Refusal reason);

}  // namespace stopbank::gateway
