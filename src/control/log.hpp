#pragma once

#include <string_view>

#include <fmt/core.h>

namespace stopbank::control {

// One line on standard error. Control characters in it are escaped.
void log_line(std::string_view text);
// For a program whose terminal shows something else. Before any other thread starts.
void mute_log();

template <class... Arguments>
void log(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    log_line(fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace stopbank::control
