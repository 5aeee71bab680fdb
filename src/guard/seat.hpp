#pragma once

// Where one thread makes one call: a Lane with a single Call, and a blocking loop in place of an event loop.
//
// A seat has one user at a time, and holds no slot and no sample between uses. Only `wake` comes from other
// threads, and a needless one costs one more look at the call.

#include <condition_variable>
#include <mutex>

#include "stopbank/call.hpp"
#include "stopbank/guard.hpp"

namespace stopbank::detail {

// The statuses by which the policies know an Outcome.
inline constexpr unsigned answered_status = 200;
inline constexpr unsigned failed_status = 502;
inline constexpr unsigned busy_status = 503;

inline TimePoint read_clock() {
    return std::chrono::steady_clock::now();
}

struct Task {
    const Route& route;
    CallRequest request;
    const std::function<void(Attempt&)>& work;
    const std::function<Outcome(const std::exception&)>& classify;
};

class Seat final : private Call::Owner {
public:
    explicit Seat(std::uint64_t seed) : lane_(seed, [this] { wake(); }), call_(lane_, *this) {}

    // If it throws, destroy the seat, which frees what the call holds.
    Ending run(const Task& task);

private:
    void attempt(Track track, const Task& task, Ending& ending);
    void tell_call(Track track, Outcome outcome, std::optional<Duration> retry_after);
    void wait();
    void wake();
    void on_call_ready() override { wake(); }

    std::mutex mutex_;
    std::condition_variable news_;
    bool woken_ = false;
    TimePoint now_;
    Lane lane_;
    Call call_;
};

}  // namespace stopbank::detail
