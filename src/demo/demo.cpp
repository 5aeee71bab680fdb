#include "demo/demo.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <ranges>
#include <thread>

#include <fmt/format.h>

#include "config/load.hpp"
#include "control/log.hpp"
#include "control/node.hpp"
#include "demo/play.hpp"

namespace stopbank::demo {
namespace {

// Stops the loop on SIGINT and SIGTERM. Threads that start later inherit its blocking of them.
class Interruption final : private net::Watcher {
public:
    explicit Interruption(net::Loop& loop) : loop_(loop) {
        (void)std::signal(SIGPIPE, SIG_IGN);
        sigset_t signals{};
        sigemptyset(&signals);
        for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
        pthread_sigmask(SIG_BLOCK, &signals, nullptr);
        signals_ = net::Descriptor(net::checked(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"));
        if (const int error = loop.watch(signals_.get(), EPOLLIN, *this); error != 0) {
            throw std::system_error(error, std::generic_category(), "epoll_ctl");
        }
    }

private:
    void on_events(std::uint32_t /*events*/) override { loop_.stop(); }

    net::Loop& loop_;
    net::Descriptor signals_;
};

// The gateway of `stopbank run`, on threads of its own.
class Gateway {
public:
    explicit Gateway(const Service& service)
        : node_({.load = [file = file_for(service)] { return config::load_text(file, "demo.yaml"); }}),
          address_(node_.ports().callers.front()->address),
          admin_address_(node_.ports().admin->address),
          thread_([this] { node_.run(); }) {}

    ~Gateway() {
        // Twice, so as not to wait for the requests in flight.
        node_.shut_down();
        node_.shut_down();
    }

    [[nodiscard]] const std::string& address() const { return address_; }
    [[nodiscard]] const std::string& admin_address() const { return admin_address_; }

private:
    static std::string file_for(const Service& service) {
        auto endpoints = service.addresses() | std::views::transform(&net::Address::text);
        return fmt::format(gateway_file, fmt::join(endpoints, ", "));
    }

    control::Node node_;
    std::string address_;
    std::string admin_address_;
    std::jthread thread_;
};

bool at_a_desktop() {
    return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 &&
           (std::getenv("DISPLAY") != nullptr || std::getenv("WAYLAND_DISPLAY") != nullptr);
}

// The browser gets a session of its own, so that it outlives a Ctrl-C. If it fails, the address is on screen.
void open_in_browser(std::string url) {
    posix_spawn_file_actions_t files{};
    posix_spawn_file_actions_init(&files);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
    }
    posix_spawnattr_t attributes{};  // with no signal blocked
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    std::string program = "xdg-open";
    const std::array<char*, 3> words{program.data(), url.data(), nullptr};
    (void)posix_spawnp(nullptr, program.c_str(), &files, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
}

}  // namespace

void run(const Options& options) {
    control::mute_log();
    net::Loop loop;
    Interruption interruption(loop);
    Service exposed(loop);
    Service sheltered(loop);
    Gateway gateway(sheltered);

    const Screen screen;
    const Duration length = std::chrono::seconds(options.seconds);
    screen.introduce(gateway.admin_address(), gateway.address(), length);
    if (!options.no_browser && at_a_desktop()) open_in_browser("http://" + gateway.admin_address() + "/");

    Play play({loop, screen, exposed, sheltered, *net::Address::parse(gateway.address())}, length,
              options.keep_running);
    loop.run();
    screen.say("");
    if (!options.keep_running)
        screen.say("With --keep-running, the demo repeats and the dashboard stays up.");
    screen.say("Next: stopbank run --listen :8080 --upstream HOST:PORT --admin 127.0.0.1:9901");
}

}  // namespace stopbank::demo
