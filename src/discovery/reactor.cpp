#include "discovery/reactor.hpp"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <vector>

namespace stopbank::discovery {

Reactor::Reactor()
    : multi_(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : nullptr),
      random_(std::random_device{}()) {
    if (multi_ == nullptr) throw std::runtime_error("libcurl failed to start");
}

Reactor::~Reactor() {
    curl_multi_cleanup(multi_);
    curl_global_cleanup();
}

void Reactor::turn() {
    poll_sockets();
    run_transfers();
    run_timers();
}

void Reactor::wake() {
    curl_multi_wakeup(multi_);
}

void Reactor::add_transfer(CURL* transfer, std::function<void(CURLcode)> on_done) {
    if (curl_multi_add_handle(multi_, transfer) != CURLM_OK) throw std::bad_alloc();
    transfers_.emplace(transfer, std::move(on_done));
}

void Reactor::remove_transfer(CURL* transfer) {
    if (transfers_.erase(transfer) > 0) curl_multi_remove_handle(multi_, transfer);
}

void Reactor::watch(int socket, bool wants_to_write, std::function<void(bool)> on_turn) {
    watches_[socket] = {wants_to_write, std::move(on_turn)};
}

void Reactor::unwatch(int socket) {
    watches_.erase(socket);
}

int Reactor::wait_in_milliseconds() const {
    constexpr Duration longest = std::chrono::hours(1);  // anything that fits an int
    const Duration wait = timers_.empty() ? longest : timers_.begin()->first - now();
    return static_cast<int>(
        std::chrono::ceil<std::chrono::milliseconds>(std::clamp(wait, Duration::zero(), longest)).count());
}

void Reactor::poll_sockets() {
    std::vector<curl_waitfd> sockets;
    sockets.reserve(watches_.size());
    for (const auto& [socket, watch] : watches_) {
        const int events = CURL_WAIT_POLLIN | (watch.wants_to_write ? CURL_WAIT_POLLOUT : 0);
        sockets.push_back({socket, static_cast<short>(events), 0});
    }
    curl_multi_poll(multi_, sockets.data(), static_cast<unsigned>(sockets.size()), wait_in_milliseconds(),
                    nullptr);
    for (const curl_waitfd& socket : sockets) {
        const auto found = watches_.find(socket.fd);
        if (found == watches_.end()) continue;
        const auto on_turn = found->second.on_turn;  // it may remove itself
        on_turn((socket.revents & CURL_WAIT_POLLOUT) != 0);
    }
}

void Reactor::run_transfers() {
    int count = 0;
    curl_multi_perform(multi_, &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_, &count)) {
        const CURLcode result = message->data.result;
        const auto on_done = std::move(transfers_.at(message->easy_handle));
        remove_transfer(message->easy_handle);
        on_done(result);
    }
}

void Reactor::run_timers() {
    const TimePoint start = now();
    while (!timers_.empty() && timers_.begin()->first <= start) {
        Timer& timer = *timers_.begin()->second;
        timer.cancel();
        const auto on_due = timer.on_due_;  // it may destroy its timer
        on_due();
    }
}

void Timer::at(TimePoint due) {
    cancel();
    entry_ = reactor_.timers_.emplace(due, this);
}

void Timer::cancel() {
    if (entry_) reactor_.timers_.erase(*entry_);
    entry_.reset();
}

}  // namespace stopbank::discovery
