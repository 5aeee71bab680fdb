// What a Guard adds to a call whose work costs nothing.

#include "stopbank/guard.hpp"

#include <benchmark/benchmark.h>

namespace {

using namespace std::chrono_literals;
using stopbank::Guard;

int work() {
    return 1;
}

// Fails the run unless every call returned `expected`: 1 from the work, or 0 from the fallback.
void measure(benchmark::State& state, Guard& guard, int expected) {
    std::int64_t sum = 0;
    for ([[maybe_unused]] const auto round : state) sum += guard.call(work, [] { return 0; });
    if (sum != expected * state.iterations()) state.SkipWithError("a call took the other path");
}

void defaults(benchmark::State& state) {
    static Guard guard;
    measure(state, guard, 1);
}

void every_policy(benchmark::State& state) {
    static Guard guard({.attempt_timeout = 5s,
                        .idempotent = true,
                        .max_concurrency = 64,
                        .rate_limits = {{.count = 1e8}},
                        .breaker = stopbank::ThresholdBreaker{.slow_call = 5s}});
    measure(state, guard, 1);
}

Guard tripped() {
    Guard guard({.breaker = stopbank::ThresholdBreaker{.window = 1U, .open_for = 1h}});
    guard.call([](stopbank::Attempt& attempt) { attempt.report(stopbank::Outcome::failed); });
    return guard;
}

void refusal_to_fallback(benchmark::State& state) {
    Guard guard = tripped();
    measure(state, guard, 0);
}

void refusal_thrown(benchmark::State& state) {
    Guard guard = tripped();
    for ([[maybe_unused]] const auto round : state) {
        try {
            guard.call(work);
            state.SkipWithError("a call was not refused");
            break;
        } catch (const stopbank::Rejected& rejected) {
            benchmark::DoNotOptimize(rejected.reason());
        }
    }
}

BENCHMARK(defaults)->Threads(1)->Threads(2);
BENCHMARK(every_policy);
BENCHMARK(refusal_to_fallback);
BENCHMARK(refusal_thrown);

}  // namespace
