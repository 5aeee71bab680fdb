#pragma once

// The directory thread's event loop: timers, sockets and libcurl's transfers under one curl_multi_poll.
// Only `wake` may be called from another thread. A handler may add and remove anything, itself included.

#include <functional>
#include <map>
#include <optional>

#include <curl/curl.h>

#include "stopbank/random.hpp"
#include "stopbank/time.hpp"

namespace stopbank::discovery {

class Timer;

class Reactor {
public:
    Reactor();
    ~Reactor();
    Reactor(const Reactor&) = delete;
    Reactor& operator=(const Reactor&) = delete;

    // Waits until something is due or `wake` is called, and runs what is.
    void turn();
    void wake();

    [[nodiscard]] static TimePoint now() { return std::chrono::steady_clock::now(); }
    [[nodiscard]] Random& random() { return random_; }

    // The transfer is removed before `on_done` runs.
    void add_transfer(CURL* transfer, std::function<void(CURLcode)> on_done);
    void remove_transfer(CURL* transfer);

    // `on_turn` runs on every turn and must try to read: libcurl wakes for an error on a socket, such as a
    // refused datagram, but does not say so.
    void watch(int socket, bool wants_to_write, std::function<void(bool writable)> on_turn);
    void unwatch(int socket);

private:
    friend class Timer;
    using Timers = std::multimap<TimePoint, Timer*>;

    struct Watch {
        bool wants_to_write = false;
        std::function<void(bool)> on_turn;
    };

    [[nodiscard]] int wait_in_milliseconds() const;
    void poll_sockets();
    void run_transfers();
    void run_timers();

    CURLM* multi_;
    Random random_;
    Timers timers_;
    std::map<int, Watch> watches_;
    std::map<CURL*, std::function<void(CURLcode)>> transfers_;
};

// Fires once for each time that it is set. Setting it again moves it; destroying it cancels it.
class Timer {
public:
    Timer(Reactor& reactor, std::function<void()> on_due) : reactor_(reactor), on_due_(std::move(on_due)) {}
    ~Timer() { cancel(); }
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

    void at(TimePoint due);
    void after(Duration wait) { at(Reactor::now() + wait); }
    void cancel();

private:
    friend class Reactor;

    Reactor& reactor_;
    std::function<void()> on_due_;
    std::optional<Reactor::Timers::iterator> entry_;
};

}  // namespace stopbank::discovery
