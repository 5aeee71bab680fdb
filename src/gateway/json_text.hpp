#pragma once

// Callers' bytes as JSON text. What is not UTF-8 becomes the replacement character.

#include <string>
#include <string_view>

namespace stopbank::gateway {

// Appends the text in quotes. The access log cannot afford to build a document for each request.
void append_quoted(std::string& json, std::string_view text);

std::string as_utf8(std::string_view text);

}  // namespace stopbank::gateway
