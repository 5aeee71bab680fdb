// What a route does around its call: authentication, and buffering.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>

#include "config/paths.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// Above nearly any upload or download of an API, and a small part of the default total.
constexpr std::uint64_t usual_buffer_bytes = std::uint64_t{256} << 20U;

std::uint64_t buffer_size(std::string_view written) {
    if (const auto on = parse::switch_word(written)) return *on ? usual_buffer_bytes : 0;
    return parse::Size{}(written);
}

bool is_writable_folder(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_directory(path, ignored) && access(path.c_str(), W_OK | X_OK) == 0;
}

std::string copied_header(std::string_view written) {
    std::string name = parse::editable_name(written);
    if (lower(name) == "host") throw BadValue("has already chosen the route, so it cannot be replaced");
    return name;
}

}  // namespace

void read_auth(const Mapping& owner, const Declared& declared, Route& route) {
    const auto value = owner.get("auth");
    if (!value) return;
    const Mapping mapping(*value);
    Auth& auth = route.auth.emplace();
    const auto check = std::make_shared<Route>();
    check->policy.name = route.policy.name + " (auth)";
    check->policy.deadline = route.policy.deadline;
    check->policy.reserve = route.policy.reserve;
    check->policy.priority = route.policy.priority;
    check->path = route.path;
    if (const auto upstream = mapping.require("upstream", "NAME")) {
        if (const auto name = declared.upstreams.named_by(*upstream)) {
            check->policy.upstream = *name;
            declared.resilience.at(*name).apply_to(check->policy);
        }
    }
    auth.route = check;
    mapping.require("path", auth.target, parse::request_target, "/check");
    mapping.read_list("copy_headers", auth.copy_headers, copied_header, short_list);
}

std::string usual_buffer_folder() {
    const char* const named = secure_getenv("TMPDIR");
    return named != nullptr && *named != '\0' ? named : Limits().buffer_folder;
}

void read_buffer(const Mapping& owner, const Limits& limits, Route& route) {
    const auto value = owner.get("buffer");
    if (!value) return;
    Buffering& buffer = route.buffer;
    if (value->is_mapping()) {
        const Mapping mapping(*value);
        mapping.read("request", buffer.request, buffer_size);
        mapping.read("response", buffer.response, buffer_size);
    } else {
        value->read(buffer.request, buffer_size);
        buffer.response = buffer.request;
    }
    if (buffer.request == 0 && buffer.response == 0) return;
    if (route.streaming) {
        owner.conflict({"buffer", "streaming"}, "cannot be combined with streaming; keep one of them");
    } else if (!is_writable_folder(limits.buffer_folder)) {
        owner.conflict({"buffer"},
                       fmt::format("needs to write in the folder {}, and cannot; name another under "
                                   "limits.buffer_folder",
                                   printable(limits.buffer_folder)));
    } else if (buffer.request != 0 && route.max_body_bytes > buffer.request) {
        owner.conflict(
            {"buffer", "max_body"},
            "holds less than max_body allows; give it the same size, as in buffer: {request: 1GiB}");
    }
}

}  // namespace stopbank::config
