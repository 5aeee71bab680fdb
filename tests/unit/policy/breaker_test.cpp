#include "rig.hpp"

namespace stopbank::test {
namespace {

using enum BreakerState;

struct Breaker : testing::Test, Rig {
    Breaker() {
        route().retry.attempts = 1;
        route().breaker = ThresholdBreaker{.window = 10U, .min_calls = 5, .open_for = 30s, .probes = 3};
    }

    ThresholdBreaker& rules() { return std::get<ThresholdBreaker>(route().breaker); }

    void play(const std::vector<unsigned>& statuses) {
        for (const unsigned status : statuses) {
            always(answer(status));
            complete();
        }
    }

    void start_half_open() {
        start();
        play({500, 500, 500, 500, 500});
        run_for(30s);
    }
};

TEST_F(Breaker, OpensAtTheRateOnceTheSampleIsFull) {
    start();
    play({500, 500, 500, 200});
    EXPECT_EQ(breaker(), closed);
    play({200});
    EXPECT_EQ(breaker(), open);
    const Caller& refused = complete();
    EXPECT_EQ(refused.outcome, "breaker_open");
    EXPECT_GE(refused.call.refused().retry_after, 30s);
}

TEST_F(Breaker, ACountWindowSlidesAndIgnoresClientErrors) {
    start();
    for (int round = 0; round < 5; ++round) play({200, 404, 429, 200, 200, 200, 500, 500, 500, 500});
    EXPECT_EQ(breaker(), closed);
    play({500});
    EXPECT_EQ(breaker(), open);
}

TEST_F(Breaker, ATimeWindowForgetsBothKindsOfCall) {
    rules().window = Duration(10s);
    start();
    play({500, 500, 500, 500});
    run_for(11s);
    play({500, 200, 200, 200, 200, 200, 200, 200, 200});
    run_for(11s);
    play({500, 500, 500, 500});
    EXPECT_EQ(breaker(), closed);
    play({500});
    EXPECT_EQ(breaker(), open);
}

TEST_F(Breaker, SlowCallsOpenIt) {
    rules().slow_call = 100ms;
    always(answer(200, 200ms));
    start();
    EXPECT_EQ(count(traffic(6, 300ms), "breaker_open"), 1);
}

TEST_F(Breaker, SeesOneOutcomeForARequestAndItsRetries) {
    route().retry.attempts = 3;
    service = [](const Caller& caller, auto&) { return answer(caller.sent.size() < 3 ? 503 : 200); };
    start();
    EXPECT_EQ(count(traffic(10, 200ms), "200"), 10);
}

TEST_F(Breaker, ExactlyTheProbesPassAndAnOlderCallIsNoneOfThem) {
    route().deadline = 1min;
    start();
    always(answer(200, 30100ms));
    const Caller& older = call();
    play({500, 500, 500, 500, 500});
    run_for(30s);
    always(answer(200, 500ms));
    const Callers crowd = traffic(50, 4ms);
    EXPECT_EQ(older.outcome, "200");
    EXPECT_EQ(attempts(crowd), 3);
    run_for(306ms);
    EXPECT_EQ(breaker(), half_open);
    run_for(2ms);
    EXPECT_EQ(breaker(), closed);
}

TEST_F(Breaker, OneFailedProbeReopens) {
    start_half_open();
    play({200, 200, 500});
    EXPECT_EQ(breaker(), open);
    EXPECT_EQ(policy->route(0).status(now).breaker_openings, 2U);
}

TEST_F(Breaker, AProbeWhoseCallerLeavesIsReturned) {
    rules().probes = 1;
    start_half_open();
    always(answer(200, 100ms));
    call().hang_up();
    EXPECT_EQ(complete().outcome, "200");
    EXPECT_EQ(breaker(), closed);
}

TEST_F(Breaker, AProbeThatIsNeverAnsweredReopensIt) {
    rules().probes = 1;
    start_half_open();
    always(hang);
    complete();
    EXPECT_EQ(breaker(), open);

    run_for(30s);
    call().call.excuse(1h);
    run_for(2s);
    EXPECT_EQ(complete().outcome, "breaker_open");
    run_for(30s);
    play({200});
    EXPECT_EQ(breaker(), closed);
}

TEST_F(Breaker, AfterClosingACrowdIsSpreadOutButNotRefused) {
    start_half_open();
    always(answer(200, 50ms));
    for (int probe = 0; probe < 3; ++probe) complete();
    const Callers crowd = traffic(100, 0s);
    EXPECT_LT(attempts(crowd), 10);
    run_for(1s);
    EXPECT_EQ(count(crowd, "200"), 100);
    EXPECT_EQ(attempts(traffic(100, 0s)), 100);
}

TEST_F(Breaker, OneTenantsFailuresOpenItForThatTenantAlone) {
    service = [](const Caller& caller, auto&) { return answer(caller.ask.tenant == "good" ? 200 : 500); };
    start();
    EXPECT_EQ(count(traffic(50, 1ms, {.tenant = "bad"}), "breaker_open"), 45);
    for (int round = 0; round < 20; ++round) {
        EXPECT_EQ(complete({.tenant = "good"}).outcome, "200");
        for (const char* tenant : {"worse", "worst", "bad"}) complete({.tenant = tenant});
    }
    EXPECT_EQ(complete({.tenant = "worst"}).outcome, "breaker_open");
    EXPECT_EQ(breaker(), closed);
}

TEST_F(Breaker, AStrayFailureDoesNotMakeAnAccomplice) {
    always(answer(500));
    start();
    for (const char* tenant : {"bad", "bad", "good", "bad", "bad"}) complete({.tenant = tenant});
    always({});
    EXPECT_EQ(complete({.tenant = "bad"}).outcome, "breaker_open");
    EXPECT_EQ(complete({.tenant = "good"}).outcome, "200");
}

TEST_F(Breaker, FailuresThatManyShareOpenItForAll) {
    always(answer(500));
    start();
    for (const char* tenant : {"a", "b", "c", "a", "b"}) complete({.tenant = tenant});
    EXPECT_EQ(complete({.tenant = "newcomer"}).outcome, "breaker_open");
}

TEST_F(Breaker, AVerdictInTheTrailersCountsAndADroppedBodyDoesNot) {
    always({.reply = {.verdict_follows = true}});
    start();
    for (int round = 0; round < 5; ++round) {
        EXPECT_EQ(breaker(), closed);
        for (int dropped = 0; dropped < 3; ++dropped) complete().body = {};
        Caller& caller = complete();
        EXPECT_EQ(status().awaiting_reply, 0U);
        caller.body.on_verdict({.status = 503}, now);
    }
    EXPECT_EQ(breaker(), open);
}

struct CautiousByDefault : testing::Test, Rig {
    CautiousByDefault() { route().retry.attempts = 1; }
};

TEST_F(CautiousByDefault, Ignores500AndAServiceThatHalfWorks) {
    always(answer(500));
    start();
    EXPECT_EQ(count(traffic(200, 1ms), "500"), 200);
    service = [random = Random(1)](auto&&...) mutable { return answer(random.below(2) == 0 ? 200 : 503); };
    EXPECT_EQ(count(traffic(2000, 1ms), "breaker_open"), 0);
}

TEST_F(CautiousByDefault, StaysClosedWhileOneEndpointWorks) {
    only("a", hang, 10ms);
    start(2);
    traffic(200, 0s, {.safe = false});
    run_for(1s);
    EXPECT_EQ(policy->route(0).status(now).breaker_openings, 0U);
}

TEST_F(CautiousByDefault, OpensInAnOutageAndIsBackSoonAfterItEvenIfProbesHang) {
    route().deadline = 15s;
    always(refuse_connection);
    start(3);
    EXPECT_GT(count(traffic(1000, 20ms), "breaker_open"), 940);
    always(hang);
    traffic(200, 20ms);
    always({});
    traffic(170, 20ms);
    EXPECT_EQ(count(traffic(50, 20ms), "200"), 50);
}

}  // namespace
}  // namespace stopbank::test
