// What the adaptive limit promises, with the whole of the default policy around it.

#include <algorithm>

#include <gtest/gtest.h>

#include "plan/simulate.hpp"
#include "scenarios.hpp"

namespace stopbank::plan {
namespace {

constexpr Health pool{.workers = 10, .service_time = 25ms, .contention = 0.1};  // 400 a second

std::uint64_t turned_away(const Report& report) {
    const Tally total = report.total();
    return total.refused() - total.refusals[static_cast<std::size_t>(Refusal::deadline_exceeded)];
}

std::optional<std::uint32_t> limit_at(const Report& report, std::size_t step) {
    return report.timeline.at(step).services.at(0).limit;
}

double mean_limit(const Report& report, std::size_t first_step, std::size_t steps) {
    double sum = 0;
    for (std::size_t step = first_step; step < first_step + steps; ++step)
        sum += limit_at(report, step).value_or(1'000'000);
    return sum / static_cast<double>(steps);
}

void change_all(Scenario& scenario, Duration at, const Health& health) {
    for (auto& instance : scenario.services[0].instances) instance.push_back({at, health});
}

Stream surge(double calm, double peak) {
    return {.route = "api", .rate = {{0s, calm}, {3s, peak}, {10s, calm}}};
}

TEST(HealthyTraffic, LightLoadForHoursIsNeverRefused) {
    Scenario scenario = one_service(4h, {steady(8)}, {{.workers = 4, .service_time = 100ms, .spread = 1}});
    scenario.step = 1min;
    const Report report = simulate(defaults(15s), scenario);
    EXPECT_EQ(report.total().useful, report.total().offered);
}

TEST(HealthyTraffic, ASpikeThatTheServiceHasRoomForIsNeverRefused) {
    for (const Duration latency : {2ms, 50ms, 150ms, 350ms}) {
        const Health wide{.workers = 2000, .service_time = latency, .spread = 0.25};
        const Report report = simulate(defaults(), one_service(5s, {surge(20, 2000)}, {wide}));
        EXPECT_EQ(turned_away(report), 0U) << latency.count();
        EXPECT_GT(report.share_of_ideal(), 0.995) << latency.count();
    }
}

TEST(HealthyTraffic, CallsThatMerelyGetSlowerAreNeverRefused) {
    for (const Duration latency : {40ms, 100ms, 200ms}) {
        Scenario scenario =
            one_service(12s, {steady(400)}, {{.workers = 500, .service_time = 15ms, .spread = 0.3}});
        change_all(scenario, 3s, {.workers = 500, .service_time = latency, .spread = 0.3});
        const Report report = simulate(defaults(), scenario);
        EXPECT_EQ(turned_away(report), 0U) << latency.count();
        EXPECT_EQ(limit_at(report, 11), std::nullopt) << latency.count();
    }
}

TEST(HealthyTraffic, CallsThatComeToTakeHalfTheDeadlineAreStillServed) {
    for (const Duration before : {15ms, 100ms, 300ms}) {
        Scenario scenario =
            one_service(15s, {steady(400)}, {{.workers = 500, .service_time = before, .spread = 0.2}});
        change_all(scenario, 5s, {.workers = 500, .service_time = 500ms, .spread = 0.2});
        EXPECT_GT(simulate(defaults(), scenario).share_of_ideal(), 0.93) << before.count();
    }
}

TEST(HealthyTraffic, ACutThatMakesCallsNoQuickerIsUndoneEvenInASpike) {
    Scenario scenario =
        one_service(10s, {surge(400, 2000)}, {{.workers = 2000, .service_time = 15ms, .spread = 0.2}});
    change_all(scenario, 3s, {.workers = 2000, .service_time = 250ms, .spread = 0.2});
    const Tally after = total_from(simulate(defaults(), scenario), 6);
    EXPECT_GT(ratio(after.useful, after.offered), 0.99);
}

TEST(HealthyTraffic, ASlowRouteBesideAFastOneIsNoQueue) {
    Stream reports = surge(0, 100);
    reports.route = "slow";
    reports.cost = 200;
    const Scenario scenario =
        one_service(12s, {steady(1000), reports}, {{.workers = 200, .service_time = 2ms}});
    const Report report = simulate(defaults(15s), scenario);
    EXPECT_EQ(report.total().useful, report.total().offered);
}

TEST(HealthyTraffic, ALoadTesterOnACrowdedHostIsNeitherRefusedNorQueued) {
    Scenario scenario =
        one_service(2s, {{.route = "api", .looping = 256}}, {{.workers = 1, .service_time = 20us}});
    scenario.step = 50ms;
    scenario.pauses = Pauses{.mean_gap = 50ms, .longest = 20ms};
    const Report report = simulate(defaults(15s), scenario);
    EXPECT_EQ(report.total().useful, report.total().offered);
    for (const Moment& moment : report.timeline) EXPECT_EQ(moment.services[0].queued, 0U);
}

TEST(Overload, AFloodIsServedAtCapacityAndTheLimitThenLetsGo) {
    const Report report = simulate(defaults(), one_service(16s, {surge(400, 3000)}, {pool, pool}));
    EXPECT_GT(report.share_of_ideal(), 0.96);
    EXPECT_LT(report.latency_at(0.5), 60ms);
    EXPECT_LT(ratio(report.total().silent, report.total().offered), 0.001);
    EXPECT_EQ(limit_at(report, 1), std::nullopt);
    EXPECT_NEAR(mean_limit(report, 4, 6), 24, 4);
    EXPECT_EQ(limit_at(report, 15), std::nullopt);
}

TEST(Overload, NeitherLimitNorLatencyDriftsOverHours) {
    Scenario scenario =
        one_service(3h, {steady(30)}, {{.workers = 8, .service_time = 500ms, .contention = 0.1}});
    scenario.step = 10s;
    const Report report = simulate(defaults(5s), scenario);
    EXPECT_GT(report.share_of_ideal(), 0.95);
    // With no limit on how long the service queues, a steady limit is a steady latency.
    for (const std::size_t first : {6, 360, 720}) EXPECT_NEAR(mean_limit(report, first, 360), 10, 2) << first;
}

TEST(Overload, AServiceThatAnswersInMicrosecondsKeepsALimitAboveZero) {
    Scenario scenario = one_service(1s, {steady(60'000)}, {{.workers = 2, .service_time = 100us}});
    scenario.step = 10ms;
    const Report report = simulate(defaults(50ms), scenario);
    EXPECT_GT(report.share_of_ideal(), 0.95);
    for (const Moment& moment : report.timeline) EXPECT_GE(moment.services[0].limit.value_or(1), 1U);
}

TEST(Overload, TheLimitFollowsCapacityDownAndUp) {
    Scenario scenario = one_service(30s, {steady(2500)}, {pool, pool});
    change_all(scenario, 10s, {.workers = 4, .service_time = 25ms, .contention = 0.1});
    change_all(scenario, 20s, {.workers = 25, .service_time = 25ms, .contention = 0.1});
    const Report report = simulate(defaults(), scenario);
    EXPECT_GT(report.share_of_ideal(), 0.93);
    EXPECT_NEAR(mean_limit(report, 13, 7), 10, 3);
    EXPECT_NEAR(mean_limit(report, 23, 7), 60, 12);
}

TEST(Overload, AStalledServiceIsNotBuriedByRetries) {
    Scenario scenario = one_service(12s, {steady(600)}, {pool, pool});
    scenario.streams[0].tries = 3;
    scenario.streams[0].timeout = 1s;
    Health stalled = pool;
    stalled.mode = Mode::stalled;
    change_all(scenario, 3s, stalled);
    change_all(scenario, 6s, pool);
    const Tally after = total_from(simulate(defaults(), scenario), 8);
    EXPECT_GT(ratio(after.useful, after.offered), 0.99);
}

TEST(Overload, ALongStallIsNotSentEverMoreWhenDeadlinesDiffer) {
    PolicySettings settings = defaults(200ms);
    settings.routes[1].deadline = 30s;
    Stream patient = steady(1500);
    patient.route = "slow";
    Scenario scenario = one_service(15s, {steady(1000), patient}, {pool, pool});
    Health stalled = pool;
    stalled.mode = Mode::stalled;
    change_all(scenario, 5s, stalled);
    change_all(scenario, 15s, pool);
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
        const Report report = simulate(settings, scenario, {.seed = seed});
        EXPECT_LT(report.timeline.at(13).services.at(0).slots, 3 * mean_limit(report, 2, 3)) << seed;
    }
}

TEST(Overload, GatewaysThatKnowNothingOfEachOtherShareOneService) {
    Scenario scenario = one_service(60s, {steady(500)}, {pool, pool, pool, pool});
    scenario.streams[0].rate.push_back({5s, 3000});
    scenario.replicas = 4;
    const Report report = simulate(defaults(), scenario);
    EXPECT_GT(report.share_of_ideal(), 0.8);
    EXPECT_LT(ratio(report.total().silent, report.total().offered), 0.01);
}

TEST(Overload, ADearRouteDoesNotCrowdOutACheapOne) {
    Stream dear = steady(100);
    dear.route = "slow";
    dear.cost = 12;
    const Report report = simulate(defaults(2s), one_service(30s, {steady(1200), dear}, {pool, pool}));
    const auto served = [&](std::size_t stream) {
        Tally sum;
        for (const Moment& moment : report.timeline) sum += moment.streams[stream];
        return ratio(sum.useful, sum.offered);
    };
    EXPECT_GT(served(0), 1.0 / 3);  // its share, as capacity is a third of the work offered
    EXPECT_GT(served(1), 0.05);
}

TEST(Overload, FailuresAmongRepliesDoNotOpenTheCautiousBreaker) {
    Health flaky = pool;
    flaky.error_rate = 0.15;
    const Report report = simulate(defaults(), one_service(12s, {surge(400, 3000)}, {flaky, flaky}));
    EXPECT_EQ(report.total().refusals[static_cast<std::size_t>(Refusal::breaker_open)], 0U);
    EXPECT_GT(report.share_of_ideal(), 0.95);
}

}  // namespace
}  // namespace stopbank::plan
