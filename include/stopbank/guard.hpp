#pragma once

// The gateway's policies around any callable, for a program whose threads may block.
//
// The work runs on the caller's thread and is never interrupted: it is told its time, and keeps to it.
// Once it has run, the caller gets what its last attempt returned or threw. `Rejected` means it never ran.

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "stopbank/detail/guard_parts.hpp"
#include "stopbank/refusal.hpp"
#include "stopbank/settings.hpp"
#include "stopbank/status.hpp"

namespace stopbank {

// What an attempt shows of the dependency.
enum class Outcome : std::uint8_t {
    answered,     // it works, even if its answer is "no such account"
    failed,       // it may have done the work, so only an idempotent call is retried
    unreachable,  // nothing was sent, so any call may be retried
    busy,         // it turned the work away undone: any call may be retried, and the adaptive limit hears it
};

struct GuardSettings {
    std::string name = "guard";                    // for messages
    Duration deadline = RouteSettings().deadline;  // for all waiting and all attempts
    std::optional<Duration> attempt_timeout{};
    bool idempotent = false;  // doing the work twice does no harm
    std::optional<std::uint32_t> max_concurrency{};
    bool adaptive = true;
    QueueSettings queue{};
    std::vector<RateLimitSettings> rate_limits{};
    RetrySettings retry{};
    BreakerSettings breaker{};
    std::map<std::string, double, std::less<>> tenant_weights{};
    // Called from many threads at once. Without it, every exception means `failed`.
    std::function<Outcome(const std::exception&)> classify{};
};

struct CallOptions {
    std::string_view tenant{};
    Priority priority = Priority::interactive;
    std::optional<Duration> timeout{};  // can only shorten the guard's deadline
    std::optional<bool> idempotent{};   // overrides the guard's
};

class Attempt {
public:
    [[nodiscard]] TimePoint deadline() const { return deadline_; }
    // At least a millisecond, as many clients take a timeout of zero for none.
    [[nodiscard]] Duration time_left() const;
    // From 1.
    [[nodiscard]] std::uint32_t number() const { return number_; }

    // Overrides the rule that a return is `answered` and an exception is classified.
    void report(Outcome outcome, std::optional<Duration> retry_after = std::nullopt) {
        outcome_ = outcome;
        retry_after_ = retry_after;
    }

private:
    friend class detail::Seat;

    Attempt(TimePoint deadline, std::uint32_t number) : deadline_(deadline), number_(number) {}

    TimePoint deadline_;
    std::uint32_t number_;
    std::optional<Outcome> outcome_;
    std::optional<Duration> retry_after_;
};

// Why a call has no answer.
struct Setback {
    Refusal reason = Refusal::overloaded;
    Duration retry_after{};      // zero where nothing is known
    std::uint32_t attempts = 0;  // none if the guard refused
    std::exception_ptr error{};  // what the last attempt threw, if it threw
};

class Rejected : public std::runtime_error {
public:
    Rejected(const std::string& guard, const Setback& setback);

    [[nodiscard]] Refusal reason() const { return reason_; }
    [[nodiscard]] Duration retry_after() const { return retry_after_; }

private:
    Refusal reason_;
    Duration retry_after_;
};

struct GuardStatus {
    BreakerState breaker = BreakerState::closed;
    std::uint64_t breaker_openings = 0;
    std::uint32_t running = 0;
    std::uint32_t queued = 0;
    std::optional<std::uint32_t> limit;  // the adaptive limit, while there is one
    std::uint64_t retries_denied = 0;    // by the retry budget
};

namespace detail {

struct Ending : Setback {
    bool answered = false;
};

}  // namespace detail

// One for each dependency, shared by all threads. It must outlive its calls.
class Guard {
public:
    // Throws std::invalid_argument, naming the setting.
    explicit Guard(GuardSettings settings = {});
    Guard(Guard&&) noexcept;
    Guard& operator=(Guard&&) noexcept;
    ~Guard();

    // `work` takes an Attempt& or nothing, and may return anything that can be moved, a reference or void.
    template <detail::Takes<Attempt&> Work>
    detail::ResultOf<Work, Attempt&> call(const CallOptions& options, Work&& work) {
        detail::Kept<detail::ResultOf<Work, Attempt&>> kept;
        insist(run_keeping(options, work, kept));
        return kept.take();
    }

    // `fallback` takes a const Setback& or nothing, and stands in for a refusal or a failure. It never stands
    // in for work that is not idempotent and may have been done.
    template <detail::Takes<Attempt&> Work, detail::Takes<const Setback&> Fallback>
    detail::ResultOf<Work, Attempt&> call(const CallOptions& options, Work&& work, Fallback&& fallback) {
        detail::Kept<detail::ResultOf<Work, Attempt&>> kept;
        const detail::Ending ending = run_keeping(options, work, kept);
        if (!ending.answered && ending.reason != Refusal::outcome_unknown) {
            kept.drop();
            return detail::offer(fallback, static_cast<const Setback&>(ending));
        }
        insist(ending);
        return kept.take();
    }

    template <detail::Takes<Attempt&> Work>
    detail::ResultOf<Work, Attempt&> call(Work&& work) {
        return call(CallOptions(), work);
    }

    template <detail::Takes<Attempt&> Work, detail::Takes<const Setback&> Fallback>
    detail::ResultOf<Work, Attempt&> call(Work&& work, Fallback&& fallback) {
        return call(CallOptions(), work, fallback);
    }

    [[nodiscard]] GuardStatus status() const;

private:
    struct State;

    template <typename Work, typename Result>
    detail::Ending run_keeping(const CallOptions& options, Work& work, detail::Kept<Result>& kept) {
        const auto once = [&](Attempt& attempt) { kept.fill(work, attempt); };
        return run(options, std::cref(once));
    }
    detail::Ending run(const CallOptions& options, const std::function<void(Attempt&)>& work);
    // Throws unless the last attempt returned.
    void insist(const detail::Ending& ending) const;

    std::unique_ptr<State> state_;
};

}  // namespace stopbank
