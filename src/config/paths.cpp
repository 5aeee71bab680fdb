#include "config/paths.hpp"

#include <cctype>

#include <fmt/core.h>

#include "config/scalars.hpp"

namespace stopbank::config::parse {
namespace {

void check_segment(std::string_view segment) {
    const std::string decoded = decoded_segments(segment);
    if (segment.empty()) throw BadValue("has an empty segment; remove the doubled \"/\"");
    if (decoded == "." || decoded == "..") {
        throw BadValue("has a \".\" or \"..\" segment; write the path that it leads to");
    }
    if (segment.starts_with(':') || segment.contains("{")) {
        throw BadValue("has a named parameter; write \"*\" for any one segment, as in /accounts/*/cards");
    }
    if (segment != "*" && segment.contains("*")) {
        throw BadValue(
            "has a \"*\" that is not a whole segment; remove it, since a path covers all below it");
    }
}

}  // namespace

std::string request_target(std::string_view written) {
    const std::string text = line(written);
    if (!text.starts_with('/')) throw BadValue("is not a path; start it with \"/\"");
    const auto is_hex = [&](std::size_t i) {
        return i < text.size() && std::isxdigit(static_cast<unsigned char>(text[i])) != 0;
    };
    std::string target;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == ' ' || text[i] == '#')
            throw BadValue("holds a space or a \"#\"; write them as %20 and %23");
        if (text[i] == '%' && !(is_hex(i + 1) && is_hex(i + 2))) {
            throw BadValue("holds a \"%\" that starts no escape; write it as %25");
        }
        const auto byte = static_cast<unsigned char>(text[i]);
        target += byte < 0x80 ? std::string(1, text[i]) : fmt::format("%{:02X}", byte);
    }
    return target;
}

std::string path_pattern(std::string_view written) {
    std::string path = request_target(written);
    if (path.contains("?")) throw BadValue("has a query; end it before the \"?\"");
    if (path.ends_with('/')) path.pop_back();
    if (!path.empty()) std::ranges::for_each(split(std::string_view(path).substr(1), '/'), check_segment);
    return path;
}

std::string path_prefix(std::string_view written) {
    if (written.contains("*")) throw BadValue("holds a \"*\"; write the segments themselves");
    return path_pattern(written);
}

std::string decoded_segments(std::string_view path) {
    std::string decoded;
    for (std::size_t i = 0; i < path.size(); ++i) {
        const std::string digits = path[i] == '%' ? upper(path.substr(i + 1, 2)) : "";
        if (digits.empty()) {
            decoded += path[i];
        } else if (digits == "2F" || digits == "25") {
            decoded += "%" + digits;
        } else {
            decoded += static_cast<char>(std::stoi(digits, nullptr, 16));
        }
        i += digits.size();
    }
    return decoded;
}

}  // namespace stopbank::config::parse
