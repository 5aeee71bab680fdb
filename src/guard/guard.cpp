// A call borrows a seat for as long as it lasts. Seats belong to the guard, not to threads, so calls may
// nest, and nothing is left behind when either a thread or a guard ends. There are as many as the most calls
// that were ever under way at once.

#include "stopbank/guard.hpp"

#include <algorithm>
#include <random>

#include "guard/seat.hpp"
#include "guard/translate.hpp"

namespace stopbank {

using detail::read_clock;
using detail::Seat;

struct Guard::State {
    explicit State(GuardSettings given)
        : settings(std::move(given)), policy(detail::translate(settings), read_clock()) {
        policy.upstream(0)->set_endpoints({{.address = "dependency"}}, read_clock());
    }

    std::unique_ptr<Seat> borrow() {
        const std::lock_guard lock(mutex);
        if (spares.empty()) return std::make_unique<Seat>(seeds.next());
        std::unique_ptr<Seat> seat = std::move(spares.back());
        spares.pop_back();
        return seat;
    }

    void give_back(std::unique_ptr<Seat> seat) {
        const std::lock_guard lock(mutex);
        spares.push_back(std::move(seat));
    }

    const GuardSettings settings;
    const Policy policy;
    std::mutex mutex;  // for what follows
    Random seeds{std::random_device()()};
    std::vector<std::unique_ptr<Seat>> spares;
};

Duration Attempt::time_left() const {
    return std::max<Duration>(deadline_ - read_clock(), std::chrono::milliseconds(1));
}

Rejected::Rejected(const std::string& guard, const Setback& setback)
    : std::runtime_error(guard + ": " + std::string(name(setback.reason))),
      reason_(setback.reason),
      retry_after_(setback.retry_after) {}

Guard::Guard(GuardSettings settings) : state_(std::make_unique<State>(std::move(settings))) {}
Guard::Guard(Guard&&) noexcept = default;
Guard& Guard::operator=(Guard&&) noexcept = default;
Guard::~Guard() = default;

detail::Ending Guard::run(const CallOptions& options, const std::function<void(Attempt&)>& work) {
    std::unique_ptr<Seat> seat = state_->borrow();
    detail::Ending ending =
        seat->run({.route = state_->policy.route(std::to_underlying(options.priority)),
                   .request = {.tenant = options.tenant,
                               .timeout = options.timeout,
                               .safe = options.idempotent.value_or(state_->settings.idempotent)},
                   .work = work,
                   .classify = state_->settings.classify});
    state_->give_back(std::move(seat));
    return ending;
}

void Guard::insist(const detail::Ending& ending) const {
    if (ending.attempts == 0) throw Rejected(state_->settings.name, ending);
    if (ending.error) std::rethrow_exception(ending.error);
}

GuardStatus Guard::status() const {
    const TimePoint now = read_clock();
    const RouteStatus route = state_->policy.route(0).status(now);
    const UpstreamStatus upstream = state_->policy.upstream(0)->status(now);
    return {.breaker = route.breaker,
            .breaker_openings = route.breaker_openings,
            .running = upstream.slots,
            .queued = upstream.queued,
            .limit = upstream.limit,
            .retries_denied = upstream.retries_denied};
}

}  // namespace stopbank
