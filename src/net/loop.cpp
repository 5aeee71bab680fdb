#include "net/loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

#include "net/heap.hpp"

namespace stopbank::net {
namespace {

// Large enough that a bulk transfer's cost is the copying, and small enough to stay in a core's cache.
constexpr std::size_t scratch_size = std::size_t{128} << 10U;
constexpr int events_per_turn = 256;
// Sending evicts this program from the processor's caches, so a few events are handled between the sends.
constexpr int events_per_flush = 16;

void prefetch(const void* watcher) {
    constexpr std::size_t line = 64;
    for (std::size_t offset = 0; offset <= 2 * line; offset += line)
        __builtin_prefetch(static_cast<const char*>(watcher) + offset);
}

}  // namespace

void Timer::file() {
    if (is_linked()) unlink();
    filed_for_ = due_;
    loop_.timers_.insert(*this);
}

Loop::Loop()
    : scratch_(scratch_size),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      waker_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {
    // Every write to an eventfd is a new edge, so it never needs reading.
    if (watch(waker_.get(), EPOLLIN | EPOLLET, *this) != 0) checked(-1, "epoll_ctl");
    if (watch(lag_.marker(), EPOLLIN | EPOLLET, lag_) != 0) checked(-1, "epoll_ctl");
}

void Loop::run(const std::function<TimePoint()>& end_of_turn, const std::function<void()>& start_of_turn) {
    std::array<epoll_event, events_per_turn> events{};
    TimePoint wanted = now_;
    while (running_) {
        const int wait = wait_in_milliseconds(std::min(wanted, lag_.next_look()));
        const TimePoint began = read_clock();
        int count = epoll_wait(epoll_.get(), events.data(), events_per_turn, wait);
        // Being stopped interrupts the wait. What came meanwhile must be seen before the timers are.
        if (count < 0) count = epoll_wait(epoll_.get(), events.data(), events_per_turn, 0);
        now_ = read_clock();
        ++turn_;
        lag_.begin_turn({began, std::chrono::milliseconds(wait), now_, count, count == events_per_turn});
        heap::alarmed = false;
        start_of_turn();
        List<Watcher> resumed;
        resumed.swap(next_turn_);
        for (int index = 0; index < count; ++index) {
            // The kernel's work has pushed the watchers out of the cache; the next one comes back meanwhile.
            if (index + 1 < count) prefetch(events[index + 1].data.ptr);
            static_cast<Watcher*>(events[index].data.ptr)->on_events(events[index].events);
            if (index % events_per_flush == events_per_flush - 1) run_soon();
        }
        soon_.splice(soon_.end(), resumed);
        run_soon();
        run_timers();
        if (std::exchange(woken_, false)) run_posted();
        do {
            soon_.splice(soon_.end(), late_);
            run_soon();
            wanted = end_of_turn();
        } while (!soon_.empty() || !late_.empty());
        retired_.clear();
    }
}

int Loop::wait_in_milliseconds(TimePoint wanted) const {
    if (!next_turn_.empty() || !soon_.empty()) return 0;
    if (!timers_.empty()) wanted = std::min(wanted, timers_.begin()->filed_for_);
    const Duration left = std::clamp<Duration>(wanted - now_, Duration::zero(), std::chrono::hours(1));
    return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

void Loop::run_soon() {
    while (!soon_.empty()) {
        Watcher& watcher = soon_.front();
        soon_.pop_front();
        watcher.on_events(0);
    }
}

void Loop::run_timers() {
    while (!timers_.empty() && timers_.begin()->filed_for_ <= now_) {
        Timer& timer = *timers_.begin();
        timer.unlink();
        timer.filed_for_ = never;
        if (timer.due_ > now_) {
            timer.set(timer.due_);
            continue;
        }
        timer.cancel();
        timer.on_due_();
        run_soon();
    }
}

void Loop::run_posted() {
    std::vector<std::move_only_function<void()>> posted;
    {
        const std::lock_guard lock(posted_mutex_);
        posted.swap(posted_);
    }
    for (auto& work : posted) work();
}

int Loop::watch(int descriptor, std::uint32_t events, Watcher& watcher) {
    epoll_event event{.events = events, .data = {.ptr = &watcher}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0 ? 0 : errno;
}

void Loop::rewatch(int descriptor, std::uint32_t events, Watcher& watcher) {
    epoll_event event{.events = events, .data = {.ptr = &watcher}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, descriptor, &event);
}

void Loop::unwatch(int descriptor) {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

void Loop::post(std::move_only_function<void()> work) {
    {
        const std::lock_guard lock(posted_mutex_);
        posted_.push_back(std::move(work));
    }
    wake();
}

void Loop::wake() {
    eventfd_write(waker_.get(), 1);
}

void Loop::on_events(std::uint32_t /*events*/) {
    woken_ = true;
}

}  // namespace stopbank::net
