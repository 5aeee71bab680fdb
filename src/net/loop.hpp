#pragma once

// One thread's event loop, over edge-triggered epoll: a descriptor is registered once, and seldom changed.
//
// A turn is: wait, read the clock, the owner's first hook, events, timers, posted work, its last hook, then
// destruction of what was retired. So an object that is retired, rather than deleted, outlives every event
// that names it. Only `post` and `wake` may be called from another thread.

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include "net/descriptor.hpp"
#include "net/lag_meter.hpp"
#include "net/pipe.hpp"
#include "stopbank/time.hpp"

namespace stopbank::net {

inline TimePoint read_clock() {
    return std::chrono::steady_clock::now();
}

using SelfUnlinking = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

// A list that its members leave by themselves, when they unlink or are destroyed.
using Listed = boost::intrusive::list_base_hook<SelfUnlinking>;
template <class Member>
using List = boost::intrusive::list<Member, boost::intrusive::constant_time_size<false>>;

class Loop;

class Watcher : public Listed {
public:
    // The epoll events, or none when the call was asked for through the loop.
    virtual void on_events(std::uint32_t events) = 0;

protected:
    ~Watcher() = default;
};

class Retirable {
public:
    virtual ~Retirable() = default;
};

// Cancelling a timer or moving it later only stores a time; the loop refiles it when the old time comes.
// Timers that are set for every request and almost never fire therefore cost almost nothing.
class Timer : public boost::intrusive::set_base_hook<SelfUnlinking> {
public:
    Timer(Loop& loop, std::function<void()> on_due) : loop_(loop), on_due_(std::move(on_due)) {}

    void set(TimePoint due) {
        due_ = due;
        if (due < filed_for_) file();
    }
    void cancel() { due_ = never; }

    friend bool operator<(const Timer& a, const Timer& b) { return a.filed_for_ < b.filed_for_; }

private:
    friend class Loop;
    void file();

    TimePoint due_ = never;
    TimePoint filed_for_ = never;  // `never` exactly while it is not in the loop's set
    Loop& loop_;
    std::function<void()> on_due_;
};

class Loop final : private Watcher {
public:
    Loop();

    // `end_of_turn` returns when it next needs to run.
    void run(
        const std::function<TimePoint()>& end_of_turn = [] { return never; },
        const std::function<void()>& start_of_turn = [] {});
    void stop() { running_ = false; }

    [[nodiscard]] TimePoint now() const { return now_; }
    [[nodiscard]] std::uint32_t turn() const { return turn_; }
    [[nodiscard]] const LagMeter& lag() const { return lag_; }
    // Where sockets read to. Its contents last until the next read.
    [[nodiscard]] std::span<char> scratch() { return scratch_; }
    [[nodiscard]] Pipe& pipe() { return pipe_; }

    // Returns 0 or an error number. Closing a descriptor's last copy ends the watch.
    [[nodiscard]] int watch(int descriptor, std::uint32_t events, Watcher& watcher);
    void rewatch(int descriptor, std::uint32_t events, Watcher& watcher);
    void unwatch(int descriptor);

    // Calls the watcher within this turn, at most a few events after the handler that is running.
    void soon(Watcher& watcher) { enlist(soon_, watcher); }
    void at_end_of_turn(Watcher& watcher) {
        if (!watcher.is_linked()) late_.push_back(watcher);
    }
    void next_turn(Watcher& watcher) { enlist(next_turn_, watcher); }
    void retire(std::unique_ptr<Retirable> object) { retired_.push_back(std::move(object)); }

    void post(std::move_only_function<void()> work);
    // Makes a turn happen.
    void wake();

private:
    friend class Timer;

    struct WatchedMeter final : LagMeter, Watcher {
        using LagMeter::LagMeter;
        void on_events(std::uint32_t /*events*/) override { on_marker(); }
    };

    static void enlist(List<Watcher>& list, Watcher& watcher) {
        if (watcher.is_linked()) watcher.unlink();
        list.push_back(watcher);
    }

    void on_events(std::uint32_t events) override;
    [[nodiscard]] int wait_in_milliseconds(TimePoint wanted) const;
    void run_soon();
    void run_timers();
    void run_posted();

    TimePoint now_ = read_clock();
    std::uint32_t turn_ = 0;
    bool running_ = true;
    bool woken_ = false;
    List<Watcher> soon_;
    List<Watcher> late_;
    List<Watcher> next_turn_;
    std::vector<char> scratch_;
    boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> timers_;
    Descriptor epoll_;
    Descriptor waker_;
    Pipe pipe_;
    WatchedMeter lag_{now_};
    std::vector<std::unique_ptr<Retirable>> retired_;
    std::mutex posted_mutex_;
    std::vector<std::move_only_function<void()>> posted_;
};

}  // namespace stopbank::net
