// The simulator against what queueing theory and plain arithmetic say it must report.

#include "plan/simulate.hpp"

#include <stdexcept>

#include <gtest/gtest.h>

#include "scenarios.hpp"

namespace stopbank::plan {
namespace {

double mean_latency(const Report& report) {
    double sum = 0;
    for (const Duration latency : report.latencies) sum += to_seconds(latency);
    return sum / static_cast<double>(report.latencies.size());
}

TEST(Simulate, OneWorkerWaitsAsPollaczekAndKhinchineSay) {
    const Scenario scenario = one_service(600s, {steady(50)}, {{.workers = 1, .spread = 0.5}});
    // 10 ms of service, and 10 ms * 0.5 / (1 - 0.5) * (1 + 0.5^2) / 2 of waiting.
    EXPECT_NEAR(mean_latency(simulate(unprotected(), scenario)), 0.01625, 0.0005);
}

TEST(Simulate, ASharedCoreStretchesCallsByItsLoadWhateverTheirSpread) {
    Scenario scenario = one_service(600s, {steady(50)}, {{.workers = 1, .spread = 0.2}});
    scenario.services[0].discipline = Discipline::share;
    EXPECT_NEAR(mean_latency(simulate(unprotected(), scenario)), 0.010 / (1 - 0.5), 0.0008);
}

TEST(Simulate, AServiceWithNoQueueLosesAsErlangSays) {
    const Scenario scenario = one_service(300s, {steady(100)}, {{.workers = 2, .max_waiting = 0}});
    const Tally total = simulate(unprotected(), scenario).total();
    EXPECT_NEAR(ratio(total.failed, total.offered), 0.5 / (1 + 1 + 0.5), 0.01);
}

TEST(Simulate, LoopingCallersObeyLittlesLaw) {
    Scenario scenario = one_service(10s, {{.route = "api", .looping = 8}}, {{.workers = 100}});
    scenario.services[0].round_trip = 10ms;
    EXPECT_NEAR(static_cast<double>(simulate(unprotected(), scenario).total().useful), 8 / 0.020 * 10, 80);
}

TEST(Simulate, AnUnprotectedServiceCollapsesInAFlood) {
    const Report report = simulate(unprotected(), one_service(10s, {steady(1200)}, {{.workers = 4}}));
    EXPECT_LT(report.share_of_ideal(), 0.2);
    EXPECT_EQ(report.timeline.back().total().useful, 0U);
}

TEST(Simulate, TheOracleFollowsAChangeOfCapacity) {
    Scenario scenario = one_service(10s, {steady(1200)}, {{.workers = 8, .contention = 0.2}});
    scenario.services[0].instances[0].push_back({5s, {.workers = 2, .contention = 0.2}});
    EXPECT_GT(oracle_share(defaults(), scenario, 1), 0.98);
}

TEST(Simulate, TheIdealServesClassesInOrderAndTenantsByWeight) {
    PolicySettings settings = defaults();
    settings.tenant_weights = {{"double", 2}};
    Scenario scenario =
        one_service(50s, {steady(100), steady(900), steady(900), steady(100)}, {{.workers = 7}});
    scenario.streams[1].tenant = "double";
    scenario.streams[2].tenant = "single";
    scenario.streams[3].route = "bulk";

    const std::vector<Share> shares = simulate(settings, scenario).shares;
    ASSERT_EQ(shares.size(), 4U);
    EXPECT_NEAR(shares[0].ideal, 100 * 50, 200);
    EXPECT_NEAR(shares[1].ideal, 400 * 50, 200);
    EXPECT_NEAR(shares[2].ideal, 200 * 50, 200);
    EXPECT_NEAR(shares[3].ideal, 0, 1e-6);
}

TEST(Simulate, ASeedRepeatsARunAndOffersTheSameUnderAnySettings) {
    Scenario scenario = one_service(5s, {steady(900)}, {{.workers = 2}, {.workers = 2}});
    scenario.replicas = 2;
    const Report first = simulate(defaults(), scenario, {.seed = 7});
    EXPECT_EQ(simulate(defaults(), scenario, {.seed = 7}).latencies, first.latencies);
    EXPECT_NE(simulate(defaults(), scenario, {.seed = 8}).latencies, first.latencies);
    EXPECT_EQ(simulate(unprotected(), scenario, {.seed = 7}).total().offered, first.total().offered);
}

TEST(Simulate, ACallerTriesAgainAndIsCountedOnce) {
    Scenario scenario = one_service(100s, {steady(100)}, {{.workers = 8, .error_rate = 0.5}});
    scenario.streams[0].tries = 3;
    const Report report = simulate(unprotected(), scenario);
    EXPECT_NEAR(ratio(report.total().useful, report.total().offered), 1 - 0.125, 0.015);
    EXPECT_NEAR(ratio(report.attempts, report.total().offered), 1.75, 0.03);
}

TEST(Simulate, NamesWhatTheSettingsLack) {
    Scenario scenario = one_service(1s, {{.route = "nowhere"}}, {{}});
    EXPECT_THROW(simulate(defaults(), scenario), std::invalid_argument);
    scenario.streams.clear();
    scenario.services[0].upstream = "nothing";
    EXPECT_THROW(simulate(defaults(), scenario), std::invalid_argument);
}

}  // namespace
}  // namespace stopbank::plan
