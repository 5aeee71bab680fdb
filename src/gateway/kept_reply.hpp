#pragma once

#include <string>

#include "http/message.hpp"

namespace stopbank::gateway {

// An upstream's reply, held in memory to be given later.
struct KeptReply {
    explicit KeptReply(const http::Head& from) { head.assign(from); }

    http::OwnedHead head;
    std::string body;
    bool whole = false;
};

}  // namespace stopbank::gateway
