#pragma once

#include <optional>
#include <span>

#include "discovery/target.hpp"
#include "stopbank/time.hpp"

namespace stopbank::discovery {

struct SrvReply {
    Answer answer;
    std::optional<Duration> ttl;  // the shortest in the answer section
};

// Reads a DNS packet. Throws BadReply.
[[nodiscard]] SrvReply read_srv_reply(std::span<const unsigned char> packet);

}  // namespace stopbank::discovery
