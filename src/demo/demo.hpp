#pragma once

namespace stopbank::demo {

struct Options {
    unsigned seconds = 40;
    bool keep_running = false;
    bool no_browser = false;
};

// Returns at the end of the play, or on SIGINT or SIGTERM. Call it before any other thread has started.
// Throws std::runtime_error.
void run(const Options& options);

}  // namespace stopbank::demo
