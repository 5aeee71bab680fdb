#include <array>

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// They frame a message or belong to one connection (RFC 9110, section 7.6.1), so the gateway writes them.
constexpr auto reserved_headers =
    std::to_array<std::string_view>({"connection", "content-length", "keep-alive", "proxy-connection", "te",
                                     "trailer", "transfer-encoding", "upgrade"});

bool is_host(std::string_view name, Direction direction) {
    return direction == Direction::request && lower(name) == "host";
}

}  // namespace

std::vector<Header> read_headers(const Value& value, Direction direction) {
    std::vector<Header> headers;
    std::set<std::string> seen;
    for (const Value& entry : value.named()) {
        const auto name = entry.key_as(parse::editable_name);
        if (!name) continue;
        if (!seen.insert(lower(*name)).second) {
            entry.key_fault("repeats a header, since case does not matter in their names; keep one of them");
        }
        if (auto text = entry.as(is_host(*name, direction) ? parse::host_header : parse::header_value)) {
            headers.push_back({*name, std::move(*text)});
        }
    }
    return headers;
}

HeaderEdits read_header_edits(const Value& value, Direction direction) {
    const auto optional_name = [&](std::string_view text) {
        std::string name = parse::editable_name(text);
        if (is_host(name, direction))
            throw BadValue("must appear once in every request; change it under set");
        return name;
    };
    const Mapping mapping(value);
    HeaderEdits edits;
    if (const auto set = mapping.get("set")) edits.set = read_headers(*set, direction);
    if (const auto add = mapping.get("add")) {
        for (const Value& entry : add->named()) {
            const auto name = entry.key_as(optional_name);
            if (!name) continue;
            for (const Value& item : entry.items()) {
                if (auto text = item.as(parse::header_value)) edits.add.push_back({*name, std::move(*text)});
            }
        }
    }
    if (const auto remove = mapping.get("remove")) {
        for (const Value& item : remove->items()) {
            if (auto name = item.as(optional_name)) edits.remove.push_back(std::move(*name));
        }
    }
    return edits;
}

namespace parse {

std::string token(std::string_view written) {
    written = trim(written);
    if (!is_word(written, "!#$%&'*+-.^_`|~")) {
        // It may be a whole header line, with its value.
        throw BadSecret("is not a valid name in HTTP; write one word of letters, digits and \"-\"");
    }
    return std::string(written);
}

std::string editable_name(std::string_view written) {
    std::string name = token(written);
    if (std::ranges::contains(reserved_headers, lower(name))) {
        throw BadValue(
            "frames the message or belongs to one connection, so the gateway manages it; leave it out");
    }
    return name;
}

std::string header_value(std::string_view written) {
    written = trim(written);
    if (std::ranges::any_of(written, [](char c) { return is_control(c) && c != '\t'; })) {
        throw BadSecret("holds a line break or a control character, which a header cannot carry; remove it");
    }
    return std::string(written);
}

std::string host_header(std::string_view written) {
    written = trim(written);
    if (!is_word(written, "-_.:[]")) throw BadValue("is not a host; write it as in api.example.com");
    return std::string(written);
}

}  // namespace parse
}  // namespace stopbank::config
