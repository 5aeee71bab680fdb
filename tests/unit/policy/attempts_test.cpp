#include <algorithm>

#include "rig.hpp"

namespace stopbank::test {
namespace {

struct Deadline : testing::Test, Rig {};

TEST_F(Deadline, TheUpstreamGetsWhatIsLeftAfterTheQueueAndTheReserve) {
    upstream().max_concurrency = 1;
    route().reserve = 150ms;
    always(answer(200, 250ms));
    start();
    call();
    const Caller& second = complete();
    EXPECT_EQ(second.outcome, "200");
    EXPECT_EQ(second.call.time_queued(), 250ms);
    EXPECT_EQ(second.sent[0].dispatch.due - second.sent[0].at, 600ms);
}

TEST_F(Deadline, ACallerCanShortenItButNotExtendIt) {
    always(hang);
    start();
    EXPECT_EQ(complete({.timeout = 200ms}).took(), 200ms);
    const Caller& patient = complete({.timeout = 1h});
    EXPECT_EQ(patient.took(), 1s);
    EXPECT_EQ(patient.outcome, "deadline_exceeded");
    EXPECT_TRUE(complete({.timeout = 0s}).sent.empty());
}

TEST_F(Deadline, AnAttemptThatTimesOutIsRetriedElsewhere) {
    route().attempt_timeout = 300ms;
    at_first(hang);
    start(2);
    const Caller& caller = complete();
    EXPECT_EQ(caller.outcome, "200");
    ASSERT_EQ(caller.sent.size(), 2U);
    EXPECT_EQ(caller.sent[0].dispatch.due, caller.began + 300ms);
    EXPECT_NE(caller.sent[0].address, caller.sent[1].address);
}

TEST_F(Deadline, TimeSpentOnTheCallersBodyIsNotCharged) {
    always(answer(200, 5500ms));
    start();
    Caller& caller = call({.safe = false});
    caller.call.excuse(5s);
    run_for(10s);
    EXPECT_EQ(caller.outcome, "200");
}

TEST_F(Deadline, CallersWhoHangUpOrHurryFreeTheirSlotsAndBlameNobody) {
    route().breaker = ThresholdBreaker{.min_calls = 2};
    always(answer(200, 300ms));
    start(2);
    traffic(5, 400ms);
    const Callers callers = traffic(20, 0s);
    run_for(50ms);
    for (Caller* caller : callers) caller->hang_up();
    traffic(20, 100ms, {.timeout = 50ms});
    EXPECT_EQ(status().slots, 0U);
    EXPECT_EQ(breaker(), BreakerState::closed);
    EXPECT_EQ(endpoint(0).ejections + endpoint(1).ejections, 0U);
}

TEST_F(Deadline, SilenceFarBeyondTheUsualIsATimeoutWhoeverEndsIt) {
    route().breaker = ThresholdBreaker{.window = 10U, .min_calls = 5};
    always(answer(200, 5ms));
    start();
    traffic(5, 10ms);
    always(hang);
    traffic(5, 400ms, {.timeout = 300ms});
    EXPECT_EQ(breaker(), BreakerState::open);
}

TEST_F(Deadline, UnderAHardMaxAnAbandonedAttemptKeepsItsSlotUntilTheReply) {
    upstream().max_concurrency = 1;
    always(answer(200, 3s));
    start();
    EXPECT_EQ(complete().outcome, "deadline_exceeded");
    run_for(1900ms);
    EXPECT_EQ(status().slots, 1U);
    run_for(200ms);
    EXPECT_EQ(status().slots, 0U);
}

TEST_F(Deadline, AnUnansweredWriteIsListenedForUntilLingerEnds) {
    upstream().linger = 2s;
    always(hang);
    start();
    const Caller& caller = complete({.safe = false});
    EXPECT_EQ(caller.outcome, "outcome_unknown");
    EXPECT_TRUE(caller.call.refused().timed_out);
    EXPECT_EQ(status().slots, 1U);
    EXPECT_EQ(status().awaiting_reply, 0U);
    run_for(2s);
    EXPECT_EQ(status().slots, 0U);
}

TEST_F(Deadline, AStreamGivesUpItsAdaptiveSlotAndIsNeverHedged) {
    route().hedge = HedgeSettings{100ms};
    always(answer(200, 900ms));
    start(2);
    Caller& caller = call();
    caller.call.on_streaming(now);
    EXPECT_EQ(status().awaiting_reply, 0U);
    EXPECT_EQ(status().slots, 1U);
    run_for(1s);
    EXPECT_EQ(caller.outcome, "200");
    EXPECT_EQ(caller.sent.size(), 1U);
}

struct Retry : testing::Test, Rig {
    Retry() { route().breaker = NoBreaker{}; }
};

TEST_F(Retry, TheLastReplyIsRelayedAndEachAttemptIsNumberedAndGoesElsewhere) {
    always(answer(503));
    start(3);
    const Caller& caller = complete();
    EXPECT_EQ(caller.outcome, "503");
    ASSERT_EQ(caller.sent.size(), 3U);
    EXPECT_EQ(caller.sent[2].dispatch.number, 3U);
    for (const char* address : {"a", "b", "c"})
        EXPECT_EQ(std::ranges::count(caller.sent, address, &Sent::address), 1);
}

TEST_F(Retry, BackoffDoublesWithinItsJitterAndCap) {
    route().deadline = 1h;
    route().retry = {.attempts = 100, .base = 100ms, .cap = 1s, .jitter = 0.5};
    always(answer(502));
    start();
    const Caller& caller = complete();
    ASSERT_EQ(caller.sent.size(), 100U);
    Duration nominal = 100ms;
    for (std::size_t index = 1; index < 100; ++index, nominal = std::min<Duration>(2 * nominal, 1s)) {
        const Duration pause = caller.sent[index].at - caller.sent[index - 1].at;
        EXPECT_GE(pause, nominal / 2);
        EXPECT_LE(pause, std::min<Duration>(nominal * 3 / 2, 1s));
    }
}

TEST_F(Retry, AWriteRunsOnceUnlessTheRouteSaysOtherwise) {
    add_route("idempotent").idempotent = true;
    add_route("deduplicated").upstream_deduplicates = true;
    start();
    for (const auto& [act, once] : {std::pair(answer(503), "503"),
                                    {{.failure = Failure::reset}, "outcome_unknown"},
                                    {{.failure = Failure::stale}, "outcome_unknown"}}) {
        at_first(act);
        EXPECT_EQ(complete({.safe = false, .has_idempotency_key = true}).outcome, once);
        EXPECT_EQ(complete({.route = 1, .safe = false}).outcome, "200");
        EXPECT_EQ(complete({.route = 2, .safe = false}).outcome, once);
        EXPECT_EQ(complete({.route = 2, .safe = false, .has_idempotency_key = true}).outcome, "200");
    }
}

TEST_F(Retry, AnUnprocessedStatusFreesAWrite) {
    upstream().unprocessed = status_set({503});
    at_first(answer(503));
    start();
    EXPECT_EQ(complete({.safe = false}).outcome, "200");
}

TEST_F(Retry, AWriteInDoubtStaysInDoubtWhateverStopsItsRetries) {
    route().idempotent = true;
    service = [](const Caller& caller, auto&) {
        return caller.sent.size() == 1 ? Act{.failure = Failure::reset} : refuse_connection;
    };
    start();
    EXPECT_EQ(complete({.safe = false}).outcome, "outcome_unknown");
    always(refuse_connection);
    EXPECT_EQ(complete({.safe = false}).outcome, "upstream_failed");
}

TEST_F(Retry, RetryAfterIsWaitedForIfItFits) {
    route().deadline = 5s;
    start();
    at_first({.reply = {429, 2s}});
    const Caller& waited = complete();
    EXPECT_EQ(waited.outcome, "200");
    EXPECT_GE(waited.took(), 2s);
    EXPECT_LE(waited.took(), 2025ms);
    at_first({.reply = {503, 0s}});
    EXPECT_LE(complete().took(), 25ms);
    at_first({.reply = {503, longest_duration}});
    EXPECT_EQ(complete().took(), 0s);
    at_first(answer(429));
    EXPECT_EQ(complete().outcome, "429");
}

TEST_F(Retry, LayersDoNotMultiply) {
    start();
    at_first(answer(503));
    EXPECT_EQ(complete({.already_retried = true}).outcome, "503");
    at_first({.reply = {.status = 503, .retry_forbidden = true}});
    EXPECT_EQ(complete().outcome, "503");
}

TEST_F(Retry, OnlyWhatIsListedIsRetried) {
    route().retry.on = {.connect = false, .reset = false, .statuses = status_set({500})};
    start(2);
    for (const auto& [act, outcome] : {std::pair(answer(500), "200"),
                                       {answer(503), "503"},
                                       {{.failure = Failure::reset}, "upstream_failed"},
                                       {refuse_connection, "upstream_failed"}}) {
        at_first(act);
        EXPECT_EQ(complete().outcome, outcome);
    }
}

TEST_F(Retry, TheBudgetHoldsAStormToItsShareAndComesBack) {
    route().retry.min_per_second = 0;
    always(answer(503));
    start();
    const Callers storm = traffic(1000, 10ms);
    EXPECT_NEAR(attempts(storm), 1195, 5);
    EXPECT_GT(status().retries_denied, 0U);
    always({});
    traffic(100, 100ms);
    at_first(answer(503));
    EXPECT_EQ(complete().outcome, "200");
}

TEST_F(Retry, ARetryTakesASlotAndTheReplyStandsIfItGetsNone) {
    upstream().max_concurrency = 1;
    upstream().queue.max_wait = 100ms;
    service = [](const Caller& caller, auto&) {
        return caller.ask.safe ? answer(503, 10ms) : answer(200, 900ms);
    };
    start();
    const Caller& first = call();
    complete({.safe = false});
    EXPECT_EQ(first.outcome, "503");
    EXPECT_EQ(first.sent.size(), 1U);
}

TEST_F(Retry, ADeadEndpointIsInvisibleEvenToAWriteWithRetriesOff) {
    route().retry = {.attempts = 1, .budget = 0, .min_per_second = 0};
    service = [](auto&, const std::string& address) { return address == "e" ? Act{} : refuse_connection; };
    start(5);
    const Callers callers = traffic(200, 10ms, {.safe = false, .already_retried = true});
    EXPECT_EQ(count(callers, "200"), 200);
    EXPECT_EQ(slowest(callers), 0s);
    EXPECT_EQ(callers[0]->call.attempts(), 1U);
    EXPECT_LT(attempts(callers), 240);
}

TEST_F(Retry, WithEveryEndpointDeadFailoverEndsAndRetriesBackOff) {
    always(refuse_connection);
    start(4);
    const Caller& caller = complete();
    EXPECT_EQ(caller.outcome, "upstream_failed");
    EXPECT_EQ(caller.sent.size(), 4U + 2U);
    EXPECT_GT(caller.took(), 0s);
}

TEST_F(Retry, AStaleConnectionIsResentOnceOnAFreshOne) {
    route().retry = {.attempts = 1, .budget = 0, .min_per_second = 0};
    always({.failure = Failure::stale});
    start();
    const Caller& caller = complete();
    EXPECT_EQ(caller.outcome, "upstream_failed");
    ASSERT_EQ(caller.sent.size(), 2U);
    EXPECT_TRUE(caller.sent[1].dispatch.fresh_connection);
    EXPECT_EQ(caller.took(), 0s);
}

TEST_F(Retry, AnAttemptThatWasPromisedUnseenIsResentWhateverItsMethod) {
    route().retry.attempts = 1;
    at_first({.failure = Failure::unseen});
    start();
    const Caller& resent = complete({.safe = false});
    EXPECT_EQ(resent.outcome, "200");
    EXPECT_EQ(resent.sent[1].dispatch.number, 1U);
    always({.failure = Failure::unseen});
    const Caller& refused = complete({.safe = false});
    EXPECT_EQ(refused.outcome, "upstream_failed");
    EXPECT_EQ(refused.sent.size(), 4U);
    EXPECT_EQ(refused.call.attempts(), 0U);
}

TEST_F(Retry, ABodyThatWasNotKeptIsNotResent) {
    at_first(answer(503, 1ms));
    start();
    Caller& caller = call();
    EXPECT_TRUE(caller.call.may_resend());
    caller.call.forbid_resend();
    run_for(1s);
    EXPECT_EQ(caller.outcome, "503");
}

TEST_F(Retry, OurOwnShortageIsOverloadAndBlamesNobody) {
    route().breaker = ThresholdBreaker{};
    always({.failure = Failure::local});
    start(2);
    EXPECT_EQ(count(traffic(100, 1ms), "overloaded"), 100);
    EXPECT_EQ(breaker(), BreakerState::closed);
}

struct Hedge : Retry {};

TEST_F(Hedge, TheFirstReplyWinsAndWritesAreNotHedged) {
    route().hedge = HedgeSettings{50ms};
    at_first(answer(200, 500ms));
    start(2);
    EXPECT_EQ(complete().took(), 50ms);
    EXPECT_EQ(status().slots, 0U);
    EXPECT_EQ(complete({.safe = false}).took(), 500ms);
}

TEST_F(Hedge, NeedsRoomAndBudget) {
    upstream().max_concurrency = 2;
    route().hedge = HedgeSettings{50ms};
    route().retry.budget = route().retry.min_per_second = 0.2;
    always(answer(200, 200ms));
    start(2);
    const Callers full = traffic(2, 0s);
    run_for(500ms);
    EXPECT_EQ(attempts(full), 2);
    EXPECT_EQ(attempts(traffic(4, 500ms)), 4 + 2);
}

TEST_F(Hedge, ByDefaultFollowsTheRoutesSlowTail) {
    route().hedge = HedgeSettings{};
    always(answer(200, 10ms));
    start(2);
    traffic(10, 20ms);
    at_first(hang);
    EXPECT_LT(complete().took(), 20ms);
}

}  // namespace
}  // namespace stopbank::test
