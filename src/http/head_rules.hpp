#pragma once

// From a parsed head to the common model: checks what the grammar alone does not, and takes out the
// fields that belong to the connection. Each returns the fault, if there is one.

#include "http/http1_parser.hpp"

namespace stopbank::http {

inline constexpr Fault head_too_large{Fault::Kind::head_too_large, "the head is larger than the limit"};

// For a request that came in parts, as it does in HTTP/2.
const Fault* check_request_target(const Head& head);

const Fault* settle_request(Head& head, Persistence& persistence);
const Fault* settle_response(Head& head, Persistence& persistence);
void settle_trailers(Fields& trailers);

}  // namespace stopbank::http
