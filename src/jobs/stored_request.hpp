#pragma once

// A job's request as the store keeps it. The form is part of the schema.

#include "http/stream.hpp"
#include "writes/stored.hpp"

namespace stopbank::jobs {

// Its views are into the packed bytes.
struct StoredRequest : writes::Message {
    http::Caller caller;
    std::string_view tenant;
};

std::string pack_request(const http::Head& head, std::string_view body, const http::Fields& trailers,
                         const http::Caller& caller, std::string_view tenant);
StoredRequest unpack_request(std::string_view bytes);

}  // namespace stopbank::jobs
