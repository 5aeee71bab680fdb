#pragma once

// What comes before the YAML parser, and what to say when it gives up.

#include <string>
#include <string_view>

#include "config/faults.hpp"
#include "config/schema.hpp"

namespace stopbank::config {

inline constexpr std::string_view nested_too_deeply = "this is nested too deeply; look for unclosed brackets";

inline constexpr std::string_view colon_and_no_break_space = ":\u00a0";
inline constexpr std::string_view odd_space =
    "a no-break space follows the colon; replace it with a plain space";

bool is_utf8(const std::string& text);

// UTF-8 with no byte-order mark, and "\n" at the end of every line. Stops at what the parser would misread.
std::string decode(std::string_view bytes, Faults& faults);

struct SyntaxError {
    std::string message;  // the parser's own
    Position at;
    Position last_read;  // the last value that was understood
    Position innermost;  // the list or mapping that was being read
};

[[noreturn]] void stop_at_syntax_error(std::string_view text, const SyntaxError& error, const Schema& known,
                                       Faults& faults);

}  // namespace stopbank::config
