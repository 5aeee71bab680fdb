#include "rig.hpp"

namespace stopbank::test {
namespace {

struct Queue : testing::Test, Rig {
    Queue() {
        upstream().max_concurrency = 1;
        always(answer(200, 100ms));
    }

    // Offers each stream one call in every `interval`, and returns each stream's calls.
    std::vector<Callers> offer(const std::vector<Ask>& streams, int rounds, Duration interval) {
        std::vector<Callers> callers(streams.size());
        for (int round = 0; round < rounds; ++round) {
            for (std::size_t index = 0; index < streams.size(); ++index)
                callers[index].push_back(&call(streams[index]));
            run_for(interval);
        }
        return callers;
    }
};

TEST_F(Queue, ABurstIsServedInOrderAndAWaiterMayLeave) {
    route().deadline = 15s;
    start();
    const Callers callers = traffic(6, 1ms, {.bytes = 10});
    EXPECT_EQ(status().queued, 5U);
    EXPECT_EQ(status().queued_bytes, 50U);
    EXPECT_EQ(status().oldest_wait, 5ms);
    EXPECT_EQ(status().top_tenants.at(0).name, "anyone");
    callers[5]->hang_up();
    run_for(1s);
    for (int index = 0; index < 5; ++index)
        EXPECT_EQ(callers[index]->ended - callers[0]->began, (index + 1) * 100ms);
    EXPECT_TRUE(callers[5]->sent.empty());
}

TEST_F(Queue, IsBoundedInItemsBytesAndWait) {
    upstream().queue = {.max_requests = 2, .max_bytes = 1000, .max_wait = 50ms};
    start();
    call();
    EXPECT_EQ(call({.bytes = 1001}).outcome, "queue_full");
    const Caller& waiter = call({.bytes = 600});
    EXPECT_EQ(call({.bytes = 600}).outcome, "queue_full");
    EXPECT_EQ(call().outcome, "");
    EXPECT_EQ(call().outcome, "queue_full");
    run_for(1s);
    EXPECT_EQ(waiter.outcome, "overloaded");
    EXPECT_EQ(waiter.took(), 50ms);
    EXPECT_GT(waiter.call.refused().retry_after, 0s);
}

TEST_F(Queue, RefusesAtOnceWhatCannotFinishAndStartsNothingDoomed) {
    start();
    traffic(5, 200ms);
    const Callers burst = traffic(50, 0s);
    EXPECT_GE(count(burst, "overloaded"), 35);
    run_for(2s);
    EXPECT_GE(count(burst, "200"), 9);
    EXPECT_EQ(attempts(burst), count(burst, "200"));
}

TEST_F(Queue, WithNothingInFlightACallIsAdmittedWhateverTheEstimate) {
    start();
    traffic(5, 200ms);
    always({});
    EXPECT_EQ(complete({.timeout = 5ms}).outcome, "200");
}

TEST_F(Queue, UnderLastingOverloadTheServedAreFreshAndRefusalsEarly) {
    upstream().max_concurrency = 4;
    always(answer(200, 20ms));
    start();
    for (const bool one_tenant : {true, false}) {
        Callers callers;
        for (int index = 0; index < 1500; ++index) {
            Caller& caller = call({.tenant = one_tenant ? "" : std::to_string(index)});
            if (index >= 500) callers.push_back(&caller);
            run_for(3ms);
        }
        run_for(2s);
        EXPECT_GE(count(callers, "200"), 595);
        EXPECT_LT(slowest(callers), 350ms);
        EXPECT_LT(slowest(callers, "overloaded"), 250ms);
    }
}

TEST_F(Queue, ALastingFloodIsRefusedEarlyAndAnotherTenantsBurstStillWaits) {
    upstream().max_concurrency = 4;
    always(answer(200, 4ms));
    start();
    traffic(6250, 200us);
    const Callers flood = traffic(2500, 200us);
    const Callers burst = traffic(100, 0ms, {.tenant = "other"});
    traffic(1500, 200us);
    run_for(2s);
    EXPECT_NEAR(count(flood, "200"), 500, 10);
    EXPECT_LT(slowest(flood), 10ms);
    EXPECT_LT(slowest(flood, "overloaded"), 60ms);
    EXPECT_EQ(count(burst, "200"), 100);
    EXPECT_EQ(count(traffic(90, 0ms), "overloaded"), 0);
}

TEST_F(Queue, HigherClassesGoFirstAndALowerKeepsASmallShare) {
    add_route("bulk").priority = Priority::bulk;
    always(answer(200, 10ms));
    for (const std::uint32_t room : {100U, 3U}) {
        upstream().queue.max_requests = room;
        start();
        const auto callers = offer({{}, {.route = 1}}, 800, 5ms);
        EXPECT_GT(count(callers[0], "200"), 370);
        EXPECT_GT(count(callers[1], "200"), 8);
        run_for(2s);
    }
}

TEST_F(Queue, TenantsShareSlotTimeByWeightHoweverFewTheSlots) {
    settings.tenant_weights["gold"] = 3;
    upstream().queue.max_requests = 60;
    for (const int slots : {1, 10}) {
        service = [=](const Caller& caller, auto&) {
            return answer(200, slots * (caller.ask.tenant == "dear" ? 20ms : 5ms));
        };
        upstream().max_concurrency = slots;
        start();
        const auto callers = offer({{.tenant = "gold"}, {.tenant = "plain"}, {.tenant = "dear"}}, 1000, 5ms);
        EXPECT_NEAR(count(callers[0], "200"), 600, 30);
        EXPECT_NEAR(count(callers[1], "200"), 200, 15);
        EXPECT_NEAR(count(callers[2], "200"), 50, 5);
        run_for(2s);
    }
}

TEST_F(Queue, AFullQueueEvictsFromItsLargestUser) {
    upstream().queue.max_requests = 5;
    start();
    const Callers noisy = traffic(6, 0s, {.tenant = "noisy"});
    const Caller& quiet = call({.tenant = "quiet"});
    EXPECT_EQ(noisy[5]->outcome, "queue_full");
    run_for(1s);
    EXPECT_EQ(quiet.took(), 200ms);
}

TEST_F(Queue, AWaiterHeldUpByItsOwnBulkheadOrBudgetHoldsUpNobody) {
    upstream().max_concurrency = 3;
    settings.budgets.push_back({"database", 1});
    add_route("bulkhead").max_concurrency = 1;
    add_route("budgeted").budgets = {"database"};
    start();
    const auto held_up = offer({{.route = 1}, {.route = 2}}, 5, 1ms);
    const Callers others = traffic(2, 0s);
    run_for(1s);
    EXPECT_EQ(others[0]->took(), 100ms);
    EXPECT_LE(others[1]->took(), 300ms);
    for (const Callers& callers : held_up) {
        EXPECT_EQ(count(callers, "200"), 5);
        EXPECT_GE(slowest(callers), 490ms);
    }
}

TEST_F(Queue, UpstreamsShareABudgetEvenlyAndAreChargedOnce) {
    settings.budgets.push_back({"database", 2});
    upstream().max_concurrency.reset();
    upstream().budgets = route().budgets = {"database"};
    settings.upstreams.push_back({.name = "other", .adaptive = false, .budgets = {"database"}});
    add_route("other").upstream = "other";
    start();
    const auto callers = offer({{}, {}, {}, {.route = 1}}, 100, 50ms);
    EXPECT_EQ(policy->budgets()[0].slots, 2U);
    EXPECT_NEAR(count(callers[3], "200"), 50, 3);
}

struct Background : Queue {};

TEST_F(Background, GetsATenthOfTheSlotsAndItsWholeDeadline) {
    route().priority = Priority::bulk;
    always(answer(200, 10ms));
    start();
    const auto callers = offer({{}, {.background = true}}, 1000, 5ms);
    EXPECT_NEAR(count(callers[1], "200"), 50, 5);
    for (const Caller* caller : callers[1]) {
        for (const Sent& sent : caller->sent) EXPECT_EQ(sent.dispatch.due - sent.at, 1s);
    }
}

TEST_F(Background, UsesAnIdleRateInFullAndLeavesHalfTheBurstButKeepsATenth) {
    upstream().max_concurrency.reset();
    always({});
    const RateLimitSettings rate{.count = 100, .burst = 10};
    settings.budgets.push_back({.name = "quota", .rate_limits = {rate}});
    route().rate_limits = {rate};
    add_route("budgeted").budgets = {"quota"};
    start();
    for (const std::size_t route : {0U, 1U}) {
        const Ask job{.route = route, .background = true};
        EXPECT_NEAR(attempts(traffic(280, 7ms, job)), 201, 3);
        EXPECT_GE(attempts(traffic(10, 0s, {.route = route})), 4);
        run_for(2s);
        const auto callers = offer({{.route = route}, job}, 600, 5ms);
        EXPECT_NEAR(attempts(callers[1]), 33, 5);
        EXPECT_LE(attempts(callers[0]) + attempts(callers[1]), 310);
        run_for(2s);
    }
}

struct RateLimit : testing::Test, Rig {};
using Per = RateLimitSettings::Per;

TEST_F(RateLimit, AllowsTheBurstThenTheRate) {
    route().rate_limits = {{.count = 10, .burst = 5}};
    start();
    const Callers burst = traffic(6, 0s);
    EXPECT_EQ(attempts(burst), 5);
    EXPECT_EQ(burst[0]->call.quota()->remaining, 4U);
    EXPECT_EQ(burst[5]->outcome, "rate_limited");
    EXPECT_EQ(burst[5]->call.quota()->reset, 100ms);
    EXPECT_GE(burst[5]->call.refused().retry_after, 100ms);
    EXPECT_EQ(attempts(traffic(1001, 10ms)), 100);
}

TEST_F(RateLimit, ARefusalByOneLimitCostsNothingOfTheOthers) {
    route().rate_limits = {{.count = 5}, {.count = 2, .per = Per::tenant}, {.count = 3, .per = Per::address}};
    start();
    EXPECT_EQ(attempts(traffic(10, 0s, {.tenant = "a"})), 2);
    EXPECT_EQ(attempts(traffic(10, 0s, {.tenant = "b"})), 1);
    EXPECT_EQ(attempts(traffic(10, 0s, {.tenant = "c", .address = "192.0.2.2"})), 2);
}

TEST_F(RateLimit, WaitsWithinTheDeadlineAndTheQueuesBounds) {
    route().rate_limits = {{.count = 10, .burst = 1, .wait = true}};
    start();
    const Callers callers = traffic(20, 0s);
    EXPECT_EQ(count(callers, "rate_limited"), 10);
    EXPECT_EQ(status().queued, 9U);
    run_for(2s);
    for (int index = 0; index < 10; ++index) EXPECT_EQ(callers[index]->took(), index * 100ms);
    upstream().queue.max_requests = 2;
    reload();
    EXPECT_EQ(count(traffic(5, 0s), "queue_full"), 2);
}

TEST_F(RateLimit, ABudgetIsChargedForEachAttemptThatIsSent) {
    settings.budgets.push_back({.name = "quota", .rate_limits = {{.count = 4, .period = 1h, .burst = 4}}});
    upstream().budgets = {"quota"};
    only("a", refuse_connection);
    start(2);
    complete();
    complete();
    always(answer(503));
    const Caller& retried = complete();
    EXPECT_EQ(retried.outcome, "503");
    EXPECT_EQ(retried.sent.size(), 2U);
    EXPECT_EQ(complete().outcome, "rate_limited");
}

TEST_F(RateLimit, ACallThatWaitsForABudgetHoldsNoSlot) {
    settings.budgets.push_back({.name = "quota", .rate_limits = {{.count = 2, .burst = 1, .wait = true}}});
    route().budgets = {"quota"};
    start();
    complete();
    const Caller& waiter = call();
    EXPECT_EQ(status().slots, 0U);
    run_for(1s);
    EXPECT_EQ(waiter.took(), 500ms);
}

struct Backpressure : testing::Test, Rig {
    Backpressure() { route().retry.attempts = 1; }
};

TEST_F(Backpressure, ARunOfRetryAfterThinsTrafficToProbesUntilOneSucceeds) {
    always({.reply = {429, 60s}});
    start();
    const Callers held = traffic(1000, 2ms);
    EXPECT_LT(attempts(held), 35);
    EXPECT_GT(count(held, "overloaded"), 900);
    always({});
    run_for(200ms);
    EXPECT_EQ(count(traffic(50, 2ms), "200"), 50);
}

TEST_F(Backpressure, HoldsOnlyTheTenantThatEarnedItAndNeverALoneCaller) {
    service = [](const Caller& caller, auto&) {
        return caller.ask.tenant == "greedy" ? Act{.reply = {429, 60s}} : Act{};
    };
    start();
    for (int index = 0; index < 30; ++index) EXPECT_EQ(complete({.tenant = "greedy"}).outcome, "429");
    EXPECT_EQ(attempts(traffic(50, 0s)), 50);
}

struct Reload : testing::Test, Rig {};

TEST_F(Reload, ALimitThatAppearsCountsWhatIsInFlightAndOneThatRisesServesTheQueue) {
    always(answer(200, 100ms));
    start();
    traffic(3, 0s);
    upstream().max_concurrency = 4;
    route().max_concurrency = 3;
    reload();
    const Callers late = traffic(3, 0s);
    EXPECT_EQ(attempts(late), 0);
    route().max_concurrency.reset();
    reload();
    EXPECT_EQ(attempts(late), 1);
}

TEST_F(Reload, HealthBreakersAndBucketsCarryOverByName) {
    add_route("limited").rate_limits = {{.count = 2, .period = 1min, .burst = 2, .per = Per::tenant}};
    add_route("broken").breaker = ThresholdBreaker{.min_calls = 1};
    only("a", refuse_connection);
    start(2);
    traffic(30, 1ms);
    traffic(2, 1ms, {.route = 1});
    always(answer(500));
    complete({.route = 2});

    std::swap(settings.routes[1], settings.routes[2]);
    settings.routes[1].breaker = ThresholdBreaker{.min_calls = 2};
    settings.routes[2].rate_limits[0].burst = 3;
    reload();
    EXPECT_EQ(endpoint(0).state, EndpointState::ejected);
    EXPECT_EQ(complete({.route = 1}).outcome, "breaker_open");
    EXPECT_EQ(attempts(traffic(3, 0s, {.route = 2})), 1);
}

TEST_F(Reload, AnUnknownNameChangesNothing) {
    start();
    PolicySettings bad = settings;
    bad.upstreams[0].max_concurrency = 1;
    bad.routes[0].budgets = {"missing"};
    EXPECT_THROW(Policy(bad, now, policy.get()), std::invalid_argument);
    EXPECT_FALSE(status().max);
}

}  // namespace
}  // namespace stopbank::test
