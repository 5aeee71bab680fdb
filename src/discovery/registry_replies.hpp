#pragma once

// Readers of what Consul and Eureka send. They do no I/O, take any bytes, and throw only BadReply.

#include <cstdint>
#include <string_view>

#include "discovery/target.hpp"

namespace stopbank::discovery {

// The body of /v1/health/service/NAME.
[[nodiscard]] Answer read_consul_reply(std::string_view body);

// The index for the next blocking query, given the last one sent and the reply's X-Consul-Index.
[[nodiscard]] std::uint64_t next_consul_index(std::uint64_t sent, std::string_view field);

// The body of /apps/NAME.
[[nodiscard]] Answer read_eureka_reply(std::string_view body);

}  // namespace stopbank::discovery
