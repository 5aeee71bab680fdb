#include "stopbank/guard.hpp"

#include <atomic>
#include <latch>
#include <thread>

#include <gtest/gtest.h>

#include "stopbank/random.hpp"

namespace stopbank {
namespace {

using namespace std::chrono_literals;

// Far longer than any test, so that a busy machine changes nothing.
constexpr Duration ample = 10min;
const RetrySettings at_once{.base = 0ns};

struct Broken : std::runtime_error {
    Broken() : std::runtime_error("broken") {}
};

int broken() {
    throw Broken();
}

std::optional<Refusal> refusal(Guard& guard, const CallOptions& options = {}) {
    try {
        guard.call(options, [] {});
    } catch (const Rejected& rejected) {
        return rejected.reason();
    }
    return std::nullopt;
}

void outlast(const Attempt& attempt) {
    std::this_thread::sleep_until(attempt.deadline());
}

void await_queue(const Guard& guard, std::uint32_t depth) {
    while (guard.status().queued != depth) std::this_thread::yield();
}

// Keeps a slot until it is destroyed.
class Occupant {
public:
    explicit Occupant(Guard& guard)
        : thread_([this, &guard] {
              guard.call([this] {
                  seated_.count_down();
                  dismissed_.wait();
              });
          }) {
        seated_.wait();
    }
    ~Occupant() { dismissed_.count_down(); }

private:
    std::latch seated_{1};
    std::latch dismissed_{1};
    std::jthread thread_;
};

TEST(Guard, PassesOnEveryKindOfResult) {
    Guard guard;
    int number = 0;
    guard.call([&] { number = 7; });
    EXPECT_EQ(number, 7);
    EXPECT_EQ(&guard.call([&]() -> int& { return number; }), &number);
    EXPECT_EQ(*guard.call([owned = std::make_unique<int>(3)]() mutable { return std::move(owned); }), 3);
    EXPECT_EQ(guard.call([](auto& attempt) { return attempt.number(); }), 1U);
    EXPECT_THROW(guard.call(broken), Broken);
    EXPECT_THROW(guard.call([] { throw 5; }), int);
    EXPECT_EQ(guard.status().running, 0U);
}

TEST(Guard, ByDefaultNeitherRepeatsNorPapersOverWorkThatMayBeDone) {
    Guard guard;
    int runs = 0;
    EXPECT_THROW(guard.call([&] { return ++runs + broken(); }, [] { return 0; }), Broken);
    EXPECT_EQ(runs, 1);
}

TEST(Guard, RetriesIdempotentWorkAndThenFallsBack) {
    Guard guard({.deadline = ample, .idempotent = true, .retry = {.base = 1ms}});
    EXPECT_EQ(guard.call([](Attempt& attempt) { return attempt.number() < 3 ? broken() : 42; }), 42);
    const Setback seen = guard.call([]() -> Setback { throw Broken(); }, std::identity());
    EXPECT_EQ(seen.reason, Refusal::upstream_failed);
    EXPECT_EQ(seen.attempts, 3U);
    EXPECT_THROW(std::rethrow_exception(seen.error), Broken);
    EXPECT_THROW(guard.call({.idempotent = false}, broken, [] { return 0; }), Broken);
}

TEST(Guard, RetriesAnyWorkThatWasNotDone) {
    for (const Outcome outcome : {Outcome::unreachable, Outcome::busy}) {
        Guard guard({.deadline = ample, .retry = at_once});
        const auto work = [&](Attempt& attempt) {
            attempt.report(outcome);
            return std::make_unique<unsigned>(attempt.number());
        };
        EXPECT_EQ(*guard.call(work), 3U);
        EXPECT_EQ(guard.call(work, [] { return nullptr; }), nullptr);
    }
}

TEST(Guard, GivesUpAtOnceOnARetryAfterThatDoesNotFit) {
    Guard guard({.deadline = ample});
    const Setback seen = guard.call(
        [](Attempt& attempt) {
            attempt.report(Outcome::busy, 1h);
            return Setback();
        },
        std::identity());
    EXPECT_EQ(seen.attempts, 1U);
    EXPECT_EQ(seen.retry_after, 1h);
}

TEST(Guard, AnExceptionThatIsAnAnswerReachesTheCallerAndHarmsNothing) {
    Guard guard({.idempotent = true,
                 .breaker = ThresholdBreaker{.window = 2U, .min_calls = 2},
                 .classify = [](const std::exception&) { return Outcome::answered; }});
    int runs = 0;
    for (int call = 0; call < 5; ++call)
        EXPECT_THROW(guard.call([&] { return ++runs + broken(); }, [] { return 0; }), Broken);
    EXPECT_EQ(runs, 5);
}

TEST(Guard, OneBreakerRefusesEveryPriority) {
    Guard guard({.name = "ledger", .breaker = ThresholdBreaker{.window = 4U, .open_for = ample}});
    for (int call = 0; call < 4; ++call) EXPECT_THROW(guard.call(broken), Broken);
    EXPECT_EQ(guard.status().breaker, BreakerState::open);
    EXPECT_EQ(refusal(guard, {.priority = Priority::bulk}), Refusal::breaker_open);
    EXPECT_EQ(guard.call(broken, [] { return 9; }), 9);
    try {
        guard.call(broken);
        FAIL();
    } catch (const Rejected& rejected) {
        EXPECT_STREQ(rejected.what(), "ledger: breaker_open");
        EXPECT_GT(rejected.retry_after(), ample / 2);
    }
}

TEST(Guard, TellsTheWorkItsTime) {
    Guard guard({.deadline = ample});
    const auto time_left = [](Attempt& attempt) { return to_seconds(attempt.time_left()); };
    EXPECT_NEAR(guard.call({.timeout = 1h}, time_left), 600, 30);
    EXPECT_NEAR(guard.call({.timeout = 2min}, time_left), 120, 30);
    EXPECT_EQ(refusal(guard, {.timeout = 0s}), Refusal::deadline_exceeded);
}

TEST(Guard, ALateAnswerIsReturnedOnceAndCountsAsATimeout) {
    Guard guard({.deadline = ample,
                 .attempt_timeout = 1ms,
                 .idempotent = true,
                 .breaker = ThresholdBreaker{.window = 2U, .open_for = ample}});
    const auto work = [](Attempt& attempt) {
        outlast(attempt);
        EXPECT_EQ(attempt.time_left(), 1ms);
        return attempt.number();
    };
    for (int call = 0; call < 2; ++call) EXPECT_EQ(guard.call(work, [] { return 0U; }), 1U);
    EXPECT_EQ(refusal(guard), Refusal::breaker_open);
}

TEST(Guard, ATimeoutIsRetriedOnlyIfIdempotent) {
    Guard guard({.deadline = ample, .attempt_timeout = 1ms, .retry = at_once});
    int runs = 0;
    const auto work = [&](Attempt& attempt) -> Setback {
        ++runs;
        outlast(attempt);
        throw Broken();
    };
    EXPECT_THROW(guard.call(work, std::identity()), Broken);
    EXPECT_EQ(runs, 1);
    EXPECT_EQ(guard.call({.idempotent = true}, work, std::identity()).reason, Refusal::deadline_exceeded);
    EXPECT_EQ(runs, 4);
}

TEST(Guard, LimitsEachTenantsRate) {
    Guard guard({.rate_limits = {{.count = 1, .period = 1h, .per = RateLimitSettings::Per::tenant}}});
    EXPECT_EQ(refusal(guard, {.tenant = "a"}), std::nullopt);
    EXPECT_EQ(refusal(guard, {.tenant = "a", .priority = Priority::critical}), Refusal::rate_limited);
    EXPECT_EQ(refusal(guard, {.tenant = "b"}), std::nullopt);
}

TEST(Guard, NamesASettingThatMakesNoSense) {
    const auto complaint = [](GuardSettings settings) -> std::string {
        try {
            const Guard guard(std::move(settings));
        } catch (const std::invalid_argument& error) {
            return error.what();
        }
        return "";
    };
    EXPECT_EQ(complaint({.deadline = Duration::max()}),
              "guard: deadline must be above zero and at most 366 days");
    EXPECT_EQ(complaint({.max_concurrency = 0}), "guard: max_concurrency must be above zero");
    EXPECT_EQ(complaint({.breaker = ThresholdBreaker{.failure_rate = 50}}),
              "guard: breaker.failure_rate must be above 0 and at most 1");
}

TEST(Guard, CallsNestAndAFallbackHoldsNoSlot) {
    Guard guard({.idempotent = true, .max_concurrency = 2, .retry = at_once});
    EXPECT_EQ(guard.call([&] { return guard.call([&] { return guard.status().running; }); }), 2U);
    EXPECT_EQ(guard.call(broken, [&] { return static_cast<int>(guard.status().running); }), 0);
}

TEST(GuardThreads, AWaiterIsRefusedWhenItsTimeIsUp) {
    Guard guard({.deadline = ample, .max_concurrency = 1, .queue = {.max_wait = 2ms}});
    const Occupant occupant(guard);
    EXPECT_EQ(refusal(guard), Refusal::overloaded);
    EXPECT_EQ(guard.status().queued, 0U);
}

TEST(GuardThreads, AFreedSlotGoesToTheHighestPriorityAndAFullQueueEvictsTheLowest) {
    Guard guard({.deadline = ample, .max_concurrency = 1, .queue = {.max_requests = 2}});
    std::string order;
    const auto enqueue = [&](Priority priority, char mark) {
        return std::jthread(
            [&, priority, mark] { guard.call({.priority = priority}, [&] { order += mark; }); });
    };
    std::optional<Occupant> occupant(guard);
    std::jthread bulk([&] { EXPECT_EQ(refusal(guard, {.priority = Priority::bulk}), Refusal::queue_full); });
    await_queue(guard, 1);
    std::jthread interactive = enqueue(Priority::interactive, 'i');
    await_queue(guard, 2);
    std::jthread critical = enqueue(Priority::critical, 'c');
    bulk.join();
    occupant.reset();
    interactive.join();
    critical.join();
    EXPECT_EQ(order, "ci");
}

TEST(GuardThreads, ACrowdNeverExceedsTheLimitAndLosesNoWakeUp) {
    Guard guard({.deadline = ample, .idempotent = true, .max_concurrency = 2, .retry = at_once});
    std::atomic<int> inside = 0;
    std::atomic<int> answers = 0;
    std::atomic<int> fallbacks = 0;
    const auto caller = [&](std::uint64_t seed) {
        Random random(seed);
        const auto work = [&] {
            EXPECT_LE(++inside, 2);
            if (random.below(16) == 0) std::this_thread::yield();
            --inside;
            if (random.below(20) == 0) throw Broken();
            ++answers;
        };
        for (int call = 0; call < 250; ++call) {
            guard.call(work, [&](const Setback& setback) { fallbacks += setback.attempts == 3 ? 1 : 0; });
        }
    };
    std::vector<std::jthread> crowd;
    for (std::uint64_t seed = 0; seed < 8; ++seed) crowd.emplace_back(caller, seed);
    crowd.clear();
    EXPECT_EQ(answers + fallbacks, 2000);
    EXPECT_EQ(guard.status().running, 0U);
}

TEST(GuardThreads, AClassifierThatThrowsLeaksNoSlot) {
    Guard guard({.max_concurrency = 1,
                 .classify = [](const std::exception&) -> Outcome { throw std::logic_error("bug"); }});
    EXPECT_THROW(guard.call(broken), std::logic_error);
    EXPECT_EQ(guard.status().running, 0U);
    std::jthread([&] { EXPECT_EQ(refusal(guard), std::nullopt); }).join();
}

}  // namespace
}  // namespace stopbank
