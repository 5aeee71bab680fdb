// Seeded troubles under the default settings: the faults come, the faults go, and the gateway must recover.

#include "plan/troubles.hpp"

#include <algorithm>
#include <tuple>

#include <gtest/gtest.h>

#include "plan/simulate.hpp"
#include "scenarios.hpp"

namespace stopbank::plan {
namespace {

constexpr std::uint64_t seeds = 240;
constexpr double most_requests = 12'000;  // keeps the set to a few seconds under a sanitizer

double requests_in(const Scenario& scenario) {
    double requests = 0;
    for (const Stream& stream : scenario.streams) {
        for (Duration at = scenario.step / 2; at < scenario.length; at += scenario.step) {
            requests += value_at(stream.rate, at) * to_seconds(scenario.step);
        }
    }
    return requests;
}

TEST(Troubles, EachIsServedAndThenRecoveredFromWithNoPermitOutstanding) {
    std::vector<double> shares;
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
        Trouble trouble = draw_trouble(seed);
        if (requests_in(trouble.scenario) > most_requests) continue;
        SCOPED_TRACE(testing::Message() << trouble.kind << ", seed " << seed);
        const Report during = simulate(trouble.settings, trouble.scenario, {.seed = seed});
        shares.push_back(during.share_of_ideal());

        // A service may need some deadlines to work off what it was sent.
        trouble.scenario.length *= 2;
        const Report report = simulate(trouble.settings, trouble.scenario, {.seed = seed});
        const Tally end = total_from(report, 3 * trouble_steps / 2);
        EXPECT_GT(ratio(end.useful, end.offered), 0.95);
        EXPECT_EQ(report.slots_left, 0U);
        const Tally all = report.total();
        EXPECT_EQ(all.useful + all.failed + all.silent + all.refused(), all.offered);
    }
    ASSERT_GT(shares.size(), 60U);
    std::ranges::sort(shares);
    EXPECT_GT(shares[shares.size() / 2], 0.97);
    EXPECT_GT(shares[shares.size() / 5], 0.88);
}

TEST(Troubles, WhatAHungInstanceHoldsDoesNotKeepTheOthersIdle) {
    for (const std::uint64_t seed : {1006, 2470}) {
        const Trouble trouble = draw_trouble(seed);
        ASSERT_EQ(trouble.kind, "hung instances");
        for (const Moment& moment : simulate(trouble.settings, trouble.scenario, {.seed = seed}).timeline)
            EXPECT_GT(ratio(moment.total().useful, moment.total().offered), 0.5) << seed;
    }
}

TEST(Troubles, ALimitThatMakesCallsLateIsNeitherRaisedNorKept) {
    const auto cases = {std::tuple(1302, 0.6, "a cold flood whose first replies are nearly late"),
                        std::tuple(804, 0.7, "a cut from a limit at which calls were late"),
                        std::tuple(183, 0.85, "a knee that is measured only from within a queue"),
                        std::tuple(1006, 0.8, "a long queue that happens not to grow")};
    for (const auto& [seed, least, what] : cases) {
        const Trouble trouble = draw_trouble(seed);
        const RunOptions options{.seed = static_cast<std::uint64_t>(seed)};
        EXPECT_GT(simulate(trouble.settings, trouble.scenario, options).share_of_ideal(), least) << what;
    }
}

}  // namespace
}  // namespace stopbank::plan
