#pragma once

// From a parsed HTTP/1 head to the common model: checks what the grammar alone does not, and takes out the
// fields that belong to the connection. Each returns the fault, if there is one.

#include "http/http1_parser.hpp"

namespace stopbank::http {

const Fault* settle_request(Head& head, Persistence& persistence);
const Fault* settle_response(Head& head, Persistence& persistence);
void settle_trailers(Fields& trailers);

}  // namespace stopbank::http
