#include <algorithm>
#include <cmath>
#include <set>

#include "rig.hpp"

namespace stopbank::test {
namespace {

using enum EndpointState;

struct Endpoints : testing::Test, Rig {
    void list(std::vector<EndpointSpec> specs) { policy->upstream(0)->set_endpoints(std::move(specs), now); }
    void check(const std::string& address, bool healthy) {
        policy->upstream(0)->set_healthy(address, healthy, now);
    }

    [[nodiscard]] std::uint64_t ejections() const {
        std::uint64_t total = 0;
        for (const EndpointStatus& each : status().endpoints) total += each.ejections;
        return total;
    }
};

TEST_F(Endpoints, WeightsHoldBothIdleAndLoaded) {
    start();
    list({{"a", "", 3}, {"b"}, {"a"}});
    EXPECT_NEAR(sent_to(traffic(1000, 1ms), "a"), 750, 45);
    always(hang);
    EXPECT_EQ(sent_to(traffic(40, 0s), "a"), 30);
}

TEST_F(Endpoints, ThousandsAreLoadedEvenly) {
    always(hang);
    start(2000);
    traffic(10'000, 0s);
    EXPECT_LE(std::ranges::max(status().endpoints, {}, &EndpointStatus::outstanding).outstanding, 8U);
}

TEST_F(Endpoints, HeavyTrafficUsesFewOfThousandsAtATimeAndAllInTheEnd) {
    always(answer(200, 1ms));
    start(300);
    const auto used_by = [](const Callers& callers) {
        std::set<std::string> used;
        for (const Caller* caller : callers) used.insert(caller->sent.at(0).address);
        return used.size();
    };
    EXPECT_LT(used_by(traffic(1000, 100us)), 50U);
    EXPECT_GT(used_by(traffic(60'000, 100us)), 240U);
}

TEST_F(Endpoints, NoneIsAnHonestRefusalAndARetiredOneFinishesItsWork) {
    always(answer(200, 100ms));
    start();
    const Caller& caller = call();
    list({});
    EXPECT_TRUE(caller.sent[0].dispatch.endpoint->retired());
    EXPECT_EQ(complete().outcome, "no_endpoints");
    run_for(1s);
    EXPECT_EQ(caller.outcome, "200");
}

TEST_F(Endpoints, FailingFastEarnsNoExtraTraffic) {
    only("a", answer(503), 100ms);
    start(3);
    const Callers callers = traffic(1000, 5ms);
    run_for(1s);
    EXPECT_EQ(count(callers, "200"), 1000);
    EXPECT_LT(sent_to(callers, "a"), 60);
}

TEST_F(Endpoints, ThoseThatStillAnswerAreNotEjectedBeyondHalf) {
    route().retry.attempts = 1;
    service = [](auto&, const std::string& address) {
        return address == "d" ? answer(200, 50ms) : answer(500);
    };
    start(4);
    int to_the_good = 0;
    for (int round = 0; round < 100; ++round) {
        to_the_good += sent_to(traffic(10, 5ms), "d");
        EXPECT_LE(std::ranges::count(status().endpoints, ejected, &EndpointStatus::state), 2);
    }
    EXPECT_GT(ejections(), 0U);
    EXPECT_GT(to_the_good, 500);
}

TEST_F(Endpoints, TroubleThatAllShareEjectsNobody) {
    route().breaker = NoBreaker{};
    service = [random = Random(1)](auto&&...) mutable {
        return random.below(10) == 0 ? answer(503)
                                     : answer(200, from_seconds(0.03 * -std::log(1 - random.fraction())));
    };
    start(3);
    traffic(5000, 5ms);
    for (const Act& act : {hang, refuse_connection, answer(503)}) {
        always(act);
        traffic(200, 10ms);
    }
    EXPECT_EQ(ejections(), 0U);
}

TEST_F(Endpoints, OneThatKeepsFailingIsEjectedEachTimeAndRampsUpWhenWell) {
    only("a", answer(502, 200ms), 200ms);
    start(3);
    const Callers callers = traffic(1500, 20ms);
    EXPECT_GE(endpoint(0).ejections, 5U);
    EXPECT_LT(sent_to(callers, "a"), 25);
    always(answer(200, 200ms));
    for (int calls = 0; calls < 600 && endpoint(0).state != ramping; ++calls) {
        traffic(1, 20ms);
        EXPECT_LE(endpoint(0).outstanding, endpoint(0).state == ramping ? 2U : 1U);
    }
    traffic(150, 20ms);
    EXPECT_EQ(endpoint(0).state, up);
}

TEST_F(Endpoints, SafeCallsStuckOnAHungOneAreReissued) {
    always(answer(200, 30ms));
    start(3);
    traffic(100, 3ms);
    only("a", hang, 30ms);
    const Callers callers = traffic(2000, 3ms);
    run_for(1s);
    EXPECT_EQ(count(callers, "200"), 2000);
    EXPECT_LT(slowest(callers), 250ms);
    EXPECT_LT(sent_to(callers, "a"), 25);
}

TEST_F(Endpoints, EvenALoneCallerEscapesAHungOne) {
    always(answer(200, 30ms));
    start(2);
    traffic(10, 1s);
    only("a", hang, 30ms);
    EXPECT_EQ(count(traffic(20, 2s), "200"), 20);
}

TEST_F(Endpoints, WritesStuckOnAHungOneAreNotReissuedButGetItEjected) {
    only("a", hang, 30ms);
    start(3);
    const Callers callers = traffic(1000, 5ms, {.safe = false});
    EXPECT_EQ(attempts(callers), 1000);
    EXPECT_LT(count(callers, "outcome_unknown"), 15);
    EXPECT_GE(endpoint(0).ejections, 1U);
}

TEST_F(Endpoints, ASlowdownThatAllShareLosesAndRepeatsNothing) {
    always(answer(200, 20ms));
    start(3);
    traffic(200, 4ms);
    always(answer(200, 300ms));
    const Callers callers = traffic(400, 4ms);
    run_for(1s);
    EXPECT_EQ(count(callers, "200"), 400);
    EXPECT_LE(attempts(callers), 410);
    EXPECT_EQ(ejections(), 0U);
}

TEST_F(Endpoints, AMuchSlowerOneIsEjectedUnlessItIsNeeded) {
    only("a", answer(200, 300ms), 20ms);
    start(3);
    EXPECT_LT(sent_to(traffic(1000, 20ms, {.safe = false}), "a"), 25);

    upstream().max_concurrency = 6;
    upstream().queue.max_requests = 10;
    start(3);
    traffic(2000, 2ms, {.safe = false});
    EXPECT_EQ(ejections(), 0U);
}

TEST_F(Endpoints, FastAndSlowRoutesOnOneUpstreamEjectAndRefuseNothing) {
    add_route("slow");
    service = [](const Caller& caller, auto&) { return answer(200, caller.ask.route == 0 ? 100us : 500ms); };
    start(3);
    Callers callers;
    for (std::size_t index = 0; index < 2000; ++index) {
        callers.push_back(&call({.route = index % 20 == 0 ? 1U : 0U}));
        run_for(2ms);
    }
    run_for(1s);
    EXPECT_EQ(count(callers, "200"), 2000);
    EXPECT_EQ(attempts(callers), 2000);
    EXPECT_EQ(ejections(), 0U);
}

TEST_F(Endpoints, ANewOnesRampStartsWhenItIsUsable) {
    upstream().health_checked = true;
    start(1);
    check("a", true);
    traffic(10, 200ms);
    list({{"a"}, {"b"}});
    EXPECT_EQ(sent_to(traffic(500, 10ms), "b"), 0);
    check("b", true);
    EXPECT_EQ(endpoint(1).state, ramping);
    EXPECT_NEAR(sent_to(traffic(1000, 1ms), "b"), 90, 30);
    run_for(4s);
    EXPECT_NEAR(sent_to(traffic(1000, 1ms), "b"), 355, 50);
    run_for(4s);
    EXPECT_EQ(endpoint(1).state, up);
}

TEST_F(Endpoints, ActiveChecksTakeOneOutAndBringItBack) {
    upstream().health_checked = true;
    start(2);
    check("a", true);
    check("b", true);
    EXPECT_EQ(endpoint(1).state, up);
    check("a", false);
    EXPECT_EQ(sent_to(traffic(50, 1ms), "a"), 0);
    check("b", false);
    EXPECT_EQ(complete().outcome, "no_endpoints");
    check("a", true);
    EXPECT_EQ(count(traffic(50, 1ms), "200"), 50);
    EXPECT_EQ(endpoint(0).state, up);
}

TEST_F(Endpoints, UnjudgedOnesServeWhenThereAreNoOthers) {
    upstream().health_checked = true;
    start(1);
    check("a", true);
    list({{"b"}, {"c"}});
    EXPECT_EQ(complete().outcome, "200");
    check("b", false);
    EXPECT_EQ(sent_to(traffic(20, 1ms), "c"), 20);
}

TEST_F(Endpoints, OneThatReturnsToAFullQueueDoesNotBreakTheMax) {
    upstream().max_concurrency = 5;
    upstream().queue.max_requests = 20;
    always(answer(200, 50ms));
    start(2);
    check("a", false);
    traffic(100, 1ms);
    check("a", true);
    for (int calls = 0; calls < 300; ++calls) {
        traffic(1, 1ms);
        ASSERT_EQ(endpoint(0).outstanding + endpoint(1).outstanding, 5U);
    }
    EXPECT_GT(endpoint(0).outstanding, 0U);
}

}  // namespace
}  // namespace stopbank::test
