#include <pthread.h>

#include <csignal>
#include <thread>

#include "cli/commands.hpp"
#include "control/node.hpp"

namespace stopbank::cli {
namespace {

// Ends the thread that waits for the others.
constexpr int last_signal = SIGUSR2;

sigset_t block_signals() {
    // A closed socket, or a store that has reached the limit on the size of a file, is an error to handle.
    for (const int signal : {SIGPIPE, SIGXFSZ}) (void)std::signal(signal, SIG_IGN);
    sigset_t signals{};
    sigemptyset(&signals);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM, last_signal}) sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signals;
}

}  // namespace

int run(const RunArguments& arguments) {
    // Before any other thread starts, so that all inherit it.
    const sigset_t signals = block_signals();
    const auto load = [&] {
        return arguments.file.empty() ? config::from_options(arguments.options)
                                      : config::load_file(arguments.file);
    };
    control::Node node({.load = load, .take_over = arguments.take_over});

    std::jthread listener([&](const std::stop_token& stop) {
        const std::stop_callback on_stop(stop, [self = pthread_self()] { pthread_kill(self, last_signal); });
        for (int signal = 0; sigwait(&signals, &signal) == 0 && !stop.stop_requested();) {
            if (signal == SIGHUP) node.ask_to_reload();
            if (signal == SIGINT || signal == SIGTERM) node.shut_down();
        }
    });
    node.run();
    return 0;
}

}  // namespace stopbank::cli
