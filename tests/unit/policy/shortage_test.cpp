// The gateway's own lag and memory: what is refused, and who is not blamed.

#include <rapidcheck.h>

#include "policy/lag.hpp"
#include "policy/memory_budget.hpp"
#include "rig.hpp"

namespace stopbank::test {
namespace {

// The thread is away for so long, and then sees everything that came meanwhile.
void stall(Rig& rig, Duration length, bool rested = false) {
    rig.now += length;
    rig.lane().begin_turn(rig.now, length, rested);
    rig.run_for(0ms);
}

void catch_up(Rig& rig) {
    rig.lane().begin_turn(rig.now, 0ms, true);
}

int shed_of_200(Rig& rig, const Ask& ask = {}) {
    return count(rig.traffic(200, 0ms, ask), "overloaded");
}

// One worker's share of a closed loop: each pass sends all its calls, and reads their replies a pass later.
Callers saturate(Rig& rig, int calls, Duration pass, int passes, bool measured = true) {
    Callers all;
    for (int count = 0; count < passes; ++count) {
        for (int index = 0; index < calls; ++index) all.push_back(&rig.call());
        measured ? stall(rig, pass) : (rig.now += pass, rig.run_for(0ms));
    }
    return all;
}

TEST(OwnLag, OneStallOfAnyLengthRefusesNothing) {
    for (const Duration length : {Duration(400ms), Duration(5s), Duration(1h)}) {
        Rig rig;
        rig.start();
        saturate(rig, 1, 100ms, 5);
        stall(rig, length);
        EXPECT_EQ(shed_of_200(rig), 0);
    }
}

TEST(OwnLag, StallsWithRestBetweenRefuseNothing) {
    Rig rig;
    rig.start();
    for (int count = 0; count < 10; ++count) {
        stall(rig, 450ms);
        EXPECT_EQ(shed_of_200(rig), 0);
        catch_up(rig);
    }
}

TEST(OwnLag, SaturationThatFitsTheDeadlineRefusesNothing) {
    Rig rig;
    rig.start();
    EXPECT_EQ(count(saturate(rig, 20, 290ms, 20), "200"), 400);
}

TEST(OwnLag, AStandingLagShedsByClassAndNamesItself) {
    Rig rig;
    rig.add_route("bulk").priority = Priority::bulk;
    rig.add_route("critical").priority = Priority::critical;
    rig.add_route("patient").deadline = 10s;
    rig.start();
    stall(rig, 375ms);
    stall(rig, 375ms);
    EXPECT_NEAR(shed_of_200(rig), 100, 25);
    EXPECT_NEAR(shed_of_200(rig, {.route = 1}), 190, 9) << "a few always pass";
    EXPECT_EQ(shed_of_200(rig, {.route = 2}), 0);
    EXPECT_EQ(shed_of_200(rig, {.route = 3}), 0);
    for (const Caller* caller : rig.traffic(20, 0ms)) {
        if (caller->sent.empty()) {
            EXPECT_EQ(caller->call.refused().shortage, Shortage::cpu);
        }
    }
    rig.lane().begin_turn(rig.now, 1ms, false);
    EXPECT_EQ(shed_of_200(rig), 0);
}

TEST(OwnLag, ALongTurnShedsUnlessOneStallMadeItLong) {
    Rig rig;
    rig.start();
    catch_up(rig);
    rig.lane().continue_turn(rig.now + 1ms);
    rig.lane().continue_turn(rig.now + 600ms);
    EXPECT_EQ(shed_of_200(rig), 0);
    for (int step = 1; step <= 25; ++step) rig.lane().continue_turn(rig.now + 600ms + step * 10ms);
    EXPECT_GT(shed_of_200(rig), 170);
}

TEST(OwnLag, TimeoutsInAStallConvictNobody) {
    for (const bool ours : {true, false}) {
        Rig rig;
        rig.only("a", hang);
        rig.route().retry.attempts = 1;
        rig.start(2);
        Callers callers;
        for (int round = 0; round < 3; ++round) {
            for (int index = 0; index < 10; ++index) callers.push_back(&rig.call());
            rig.run_for(1ms);
            ours ? stall(rig, 1s, true) : rig.run_for(1s);
            catch_up(rig);
            rig.complete({.timeout = 1ms});
        }
        EXPECT_EQ(rig.endpoint(0).state == EndpointState::up, ours);
        for (const Caller* caller : callers) {
            if (caller->outcome != "200") {
                EXPECT_EQ(caller->call.refused().shortage.has_value(), ours);
            }
        }
    }
}

TEST(OwnLag, AHungUpstreamIsStillBlamedUnderASmallLag) {
    Rig rig;
    rig.always(hang);
    rig.start();
    saturate(rig, 2, 50ms, 200);
    EXPECT_NE(rig.breaker(), BreakerState::closed);
}

TEST(OwnLag, AnAttemptIsNotRetriedForTimeThatTheGatewayLost) {
    Rig rig;
    rig.route().attempt_timeout = 200ms;
    rig.always(answer(200, 320ms));
    rig.start(2);
    const Caller& caller = rig.call();
    stall(rig, 300ms);
    rig.run_for(1s);
    EXPECT_EQ(caller.outcome, "200");
    EXPECT_EQ(caller.sent.size(), 1U);
}

TEST(OwnLag, TheAdaptiveLimitTakesNoSaturationForAQueue) {
    for (const bool measured : {true, false}) {
        Rig rig;
        rig.upstream().adaptive = true;
        rig.always(answer(200, 1ms));
        rig.start();
        rig.traffic(500, 500us);
        bool limited = false;
        for (int calls = 10; calls <= 200; calls += 10) {
            saturate(rig, calls, calls * 500us, 2, measured);
            limited |= rig.status().limit.has_value();
        }
        EXPECT_EQ(limited, !measured);
    }
}

TEST(OwnLag, ASmallLagLeavesASlowUpstreamItsLimit) {
    Rig rig;
    rig.upstream().adaptive = true;
    rig.route().deadline = 3s;
    std::vector<TimePoint> free_at(10);
    rig.service = [&](const Caller&, const std::string&) {
        TimePoint& worker = *std::ranges::min_element(free_at);
        worker = std::max(worker, rig.now) + 300ms;
        return answer(200, worker - rig.now);
    };
    rig.start();
    rig.traffic(100, 60ms);
    rig.traffic(1000, 10ms);
    for (int turn = 0; turn < 2000; ++turn) {
        rig.now += 10ms;
        rig.lane().begin_turn(rig.now, 3ms, false);
        rig.call();
        rig.run_for(0ms);
        ASSERT_LT(rig.status().limit.value_or(1000), 30U) << turn;
    }
}

TEST(OwnLag, CloudsExactlyWhatItsWorstSinceExplains) {
    EXPECT_TRUE(rc::check([] {
        policy::Lag lag;
        std::vector<std::pair<TimePoint, Duration>> turns;
        TimePoint now{1h};
        for (int count = *rc::gen::inRange(1, 30); count > 0; --count) {
            const Duration waited = std::chrono::milliseconds(*rc::gen::inRange(2, 500));
            lag.note(now += waited, waited, false);
            turns.emplace_back(now, waited);
            RC_ASSERT(lag.standing() <= waited);
        }
        const TimePoint since = now - std::chrono::milliseconds(*rc::gen::inRange(0, 3000));
        const auto explains = [&](const auto& turn) {
            return turn.first >= since && 3 * turn.second >= now - since;
        };
        RC_ASSERT(lag.clouds(since, now - since) == std::ranges::any_of(turns, explains));
    }));
}

TEST(MemoryBudget, GivesUpMoreAsTheHeapGrows) {
    constexpr std::int64_t mebibyte = 1 << 20;
    const policy::MemoryBudget budget(110 * mebibyte, 10 * mebibyte);
    const TimePoint now{1h};
    EXPECT_EQ(budget.relief(60 * mebibyte, now).bytes, 0);
    EXPECT_LT(10 * mebibyte + budget.for_caches(), budget.short_above());

    const policy::Relief stalled = budget.relief(70 * mebibyte, now);
    EXPECT_EQ(stalled.unmoved_since, now - 1s);
    EXPECT_LT(70 * mebibyte - stalled.bytes, budget.short_above());

    const policy::Relief large = budget.relief(85 * mebibyte, now);
    EXPECT_EQ(large.unmoved_since, never);
    EXPECT_LT(85 * mebibyte - large.bytes, budget.exhausted_above());
    EXPECT_LT(budget.relief(95 * mebibyte, now).least_held, large.least_held);
}

TEST(MemoryBudget, LeavesRoomToServeWhateverTheAllowance) {
    EXPECT_GT(policy::MemoryBudget(-1, 30 << 20).short_above(), 34 << 20);
}

}  // namespace
}  // namespace stopbank::test
