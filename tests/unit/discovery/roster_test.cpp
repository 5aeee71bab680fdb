#include "discovery/roster.hpp"

#include <utility>

#include <gtest/gtest.h>

#include "discovery/pacing.hpp"

namespace stopbank::discovery {
namespace {

using namespace std::chrono_literals;

Target target(const char* host, std::uint32_t weight = 1, std::uint32_t priority = 0) {
    Target made = make_target(host, 80).value();
    made.weight = weight;
    made.priority = priority;
    return made;
}

// Each step happens at a given second, and returns the list that is then in force.
class RosterTest : public testing::Test {
protected:
    static TimePoint at(int second) { return TimePoint(std::chrono::seconds(second)); }

    std::string answer(int second, std::vector<Target> targets) {
        roster.answer({.targets = std::move(targets)}, at(second));
        return list();
    }

    std::string fail() {
        roster.fail("down");
        return list();
    }

    std::string resolve(int second, const char* name, std::vector<std::string> addresses,
                        const char* error = "") {
        roster.resolved(name, {.addresses = std::move(addresses), .error = error}, at(second));
        return list();
    }

    std::string list() {
        const auto& endpoints = roster.listing().endpoints;
        if (!endpoints) return "none yet";
        std::string all;
        for (const auto& endpoint : *endpoints) all += (all.empty() ? "" : " ") + endpoint.address;
        return all;
    }

    Roster roster{30s};
};

TEST_F(RosterTest, TheListIsSortedAndHoldsEachAddressOnce) {
    EXPECT_EQ(answer(0, {target("::1"), target("127.0.0.2"), target("127.0.0.1"), target("127.0.0.2", 7)}),
              "127.0.0.1:80 127.0.0.2:80 [::1]:80");
    EXPECT_EQ(roster.listing().endpoints.value()[1].weight, 7U);
}

TEST_F(RosterTest, AFailureKeepsTheListAndLetsItAge) {
    EXPECT_EQ(fail(), "none yet");
    answer(5, {target("::1")});
    EXPECT_EQ(roster.listing().error, "");
    EXPECT_EQ(fail(), "[::1]:80");
    EXPECT_EQ(roster.listing().error, "down");
    EXPECT_EQ(roster.listing().failures, 2U);
    EXPECT_EQ(roster.listing().confirmed_at, at(5));
}

TEST_F(RosterTest, AnEmptyFirstAnswerIsAListAtOnce) {
    EXPECT_EQ(answer(0, {}), "");
    EXPECT_EQ(roster.listing().error, "");
}

TEST_F(RosterTest, AnEmptyAnswerIsBelievedOnlyOnceItHasLasted) {
    answer(0, {target("::1")});
    EXPECT_EQ(answer(10, {}), "[::1]:80");
    EXPECT_EQ(answer(39, {}), "[::1]:80");
    EXPECT_NE(roster.listing().error, "");
    EXPECT_EQ(roster.listing().confirmed_at, at(0));
    roster.confirm(at(40));
    EXPECT_EQ(list(), "");
    EXPECT_EQ(roster.listing().error, "");
    EXPECT_EQ(roster.listing().confirmed_at, at(40));
}

TEST_F(RosterTest, AFullAnswerOrAFailureRestartsTheGraceTime) {
    answer(0, {target("::1")});
    answer(1, {});
    answer(2, {target("::1")});
    EXPECT_EQ(answer(100, {}), "[::1]:80");
    fail();
    EXPECT_EQ(answer(200, {}), "[::1]:80");
    EXPECT_EQ(answer(230, {}), "");
}

TEST_F(RosterTest, ANameThatFailsHoldsBackNoOther) {
    EXPECT_EQ(answer(0, {target("a"), target("b")}), "none yet");
    EXPECT_EQ(resolve(1, "a", {}, "timeout"), "none yet");
    EXPECT_TRUE(roster.awaits_first_lookups());
    EXPECT_EQ(resolve(2, "b", {"::2"}), "[::2]:80");
    EXPECT_FALSE(roster.awaits_first_lookups());
    EXPECT_EQ(roster.listing().error, "a: timeout");
    EXPECT_EQ(resolve(3, "a", {"::1"}), "[::1]:80 [::2]:80");
    EXPECT_EQ(roster.listing().error, "");
}

TEST_F(RosterTest, AListIsAsOldAsItsOldestName) {
    answer(0, {target("a"), target("b")});
    resolve(1, "a", {"::1"});
    resolve(50, "b", {"::2"});
    roster.confirm(at(60));
    EXPECT_EQ(resolve(60, "a", {}, "timeout"), "[::1]:80 [::2]:80");
    EXPECT_EQ(roster.listing().confirmed_at, at(1));
}

TEST_F(RosterTest, EachNameHasItsOwnGraceTimeAndTheLastOnlyOne) {
    answer(0, {target("a"), target("b")});
    resolve(0, "a", {"::1"});
    resolve(0, "b", {"::2"});
    EXPECT_EQ(resolve(10, "a", {}), "[::1]:80 [::2]:80");
    EXPECT_EQ(resolve(40, "a", {}), "[::2]:80");
    EXPECT_EQ(resolve(50, "b", {}), "[::2]:80");
    EXPECT_EQ(resolve(79, "b", {}), "[::2]:80");
    EXPECT_EQ(resolve(80, "b", {}), "");
}

TEST_F(RosterTest, ANewNameThatCannotBeResolvedDoesNotEmptyTheList) {
    answer(0, {target("::1")});
    EXPECT_EQ(answer(1, {target("a")}), "[::1]:80");
    resolve(2, "a", {}, "timeout");
    EXPECT_EQ(answer(100, {target("a")}), "[::1]:80");
    EXPECT_EQ(resolve(101, "gone", {"::3"}), "[::1]:80");
    EXPECT_EQ(resolve(102, "a", {"::2"}), "[::2]:80");
}

TEST_F(RosterTest, TheFirstPriorityThatHasAnAddressIsUsedAlone) {
    EXPECT_EQ(answer(0, {target("::3", 1, 30), target("a", 1, 10), target("::2", 1, 20)}), "[::2]:80");
    EXPECT_EQ(resolve(1, "a", {"::1"}), "[::1]:80");
}

TEST(Pacing, BackoffDoublesWithJitterUpToItsCeiling) {
    Random random(1);
    Backoff backoff;
    Duration previous{};
    for (int failures = 0; failures < 20; ++failures) {
        const Duration ceiling = std::min(Backoff::first * (1 << failures), Backoff::longest);
        const Duration wait = backoff.next(random);
        EXPECT_GE(wait, ceiling / 2);
        EXPECT_LE(wait, ceiling);
        EXPECT_NE(wait, std::exchange(previous, wait));
    }
    backoff.reset();
    EXPECT_LE(backoff.next(random), Backoff::first);
}

TEST(Pacing, ChurnIsPacedButNoQueryWaitsLong) {
    Pacer pacer;
    const TimePoint start(1h);
    TimePoint now = start;
    for (int query = 0; query < 100; ++query) {
        const TimePoint due = pacer.reserve(now);
        EXPECT_EQ(due - now, query < Pacer::burst ? Duration() : Pacer::interval);
        now = due;
    }
    now += 10s;
    EXPECT_EQ(pacer.reserve(now), now);
}

TEST(Pacing, TheTtlIsFollowedWithinBoundsUnlessRefreshIsWritten) {
    EXPECT_EQ(Polling::period_of(0s), 1s);
    EXPECT_EQ(Polling::period_of(7s), 7s);
    EXPECT_EQ(Polling::period_of(24h), 10s);
    EXPECT_EQ(Polling::period_of(std::nullopt), 5s);
    Random random(1);
    Polling polling(100ms);
    EXPECT_NEAR(to_seconds(polling.after_answer(20s, random)), 0.095, 0.005);
    EXPECT_EQ(polling.after_failure(random), 100ms);
}

}  // namespace
}  // namespace stopbank::discovery
