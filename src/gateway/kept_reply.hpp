#pragma once

#include <string>

#include "http/message.hpp"

namespace stopbank::gateway {

// An upstream's reply, held in memory to be given later.
struct KeptReply {
    explicit KeptReply(const http::Head& from) { head.assign(from); }

    void complete(const http::Fields& last_fields) {
        if (!last_fields.empty()) trailers.assign({.fields = last_fields});
        whole = true;
    }

    http::OwnedHead head;
    std::string body;
    http::OwnedHead trailers;  // only its fields
    bool whole = false;
};

}  // namespace stopbank::gateway
