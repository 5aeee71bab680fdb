#include "control/log.hpp"

#include <cstdio>

namespace stopbank::control {

void log_line(std::string_view text) {
    std::string line = "stopbank: ";
    for (const unsigned char byte : text) {
        byte < ' ' || byte == 0x7f ? line += fmt::format("\\x{:02x}", byte) : line += static_cast<char>(byte);
    }
    line += '\n';
    // There is nowhere to report a log that cannot be written.
    (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace stopbank::control
