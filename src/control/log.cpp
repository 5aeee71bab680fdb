#include "control/log.hpp"

#include <cstdio>

namespace stopbank::control {
namespace {

bool muted = false;

}  // namespace

void mute_log() {
    muted = true;
}

void log_line(std::string_view text) {
    if (muted) return;
    std::string line = "stopbank: ";
    for (const unsigned char byte : text) {
        if (byte < ' ' || byte == 0x7f) {
            line += fmt::format("\\x{:02x}", byte);
        } else {
            line += static_cast<char>(byte);
        }
    }
    line += '\n';
    // There is nowhere to report a log that cannot be written.
    (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace stopbank::control
