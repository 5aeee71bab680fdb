#pragma once

// The admin port's resources, and who may use them. It sees whole requests, and does no I/O.

#include <functional>
#include <string>
#include <string_view>

#include "admin/controls.hpp"
#include "admin/recent.hpp"
#include "http/message.hpp"

namespace stopbank::admin {

struct Request {
    const http::Head& head;
    std::string_view body;
    std::string_view client;
};

struct Response {
    unsigned status = 200;
    std::string_view type = "application/json";
    std::string body;
    std::vector<http::Field> fields;  // of fixed text
};

using Respond = std::function<void(const Response&)>;

struct Access {
    bool loopback = true;
    std::string token;
};

Response problem(unsigned status, std::string_view detail);
// 405. The text must be fixed.
Response only(std::string_view methods);

// Calls `respond` once, now or later.
void handle(const Request& request, const Access& access, Controls& controls, Recent& recent,
            const Respond& respond);

}  // namespace stopbank::admin
