// The decisions about jobs and keys that need no store.

#include <deque>

#include <gtest/gtest.h>

#include "jobs/backlog.hpp"
#include "jobs/pace.hpp"
#include "jobs/verdict.hpp"
#include "writes/keying.hpp"
#include "writes/stored.hpp"

namespace stopbank::jobs {
namespace {

using namespace std::chrono_literals;
using enum store::JobState;

// A backlog in front of a service that takes tenants in turn, surveyed ten times a second.
struct Queue {
    struct Tenant {
        int arriving = 0;
        int refused = 0;
        std::deque<TimePoint> waiting;
    };

    // Returns how many of the first tenant's were refused.
    int run(Duration time, int arriving, int capacity) {
        Tenant& first = tenants[""];
        first.arriving = arriving;
        first.refused = 0;
        for (const TimePoint end = now + time; now < end; now += 100ms) {
            for (auto& [name, tenant] : tenants) {
                for (int job = 0; job < tenant.arriving / 10; ++job)
                    backlog.admit(1, {name}, settings, now) ? void(++tenant.refused)
                                                            : tenant.waiting.push_back(now);
            }
            for (int job = 0; job < capacity / 10; ++job) serve_one();
            survey();
        }
        return first.refused;
    }

    void serve_one() {
        for (std::size_t tried = 0; tried < tenants.size(); ++tried) {
            auto& [name, tenant] = *std::next(tenants.begin(), ++turn % std::ssize(tenants));
            if (tenant.waiting.empty()) continue;
            longest_wait = std::max(longest_wait, now - tenant.waiting.front());
            tenant.waiting.pop_front();
            ++completed;
            return backlog.note_attempt(name);
        }
    }

    void survey() {
        store::RouteSurvey survey{.tally = {.completed = completed}, .oldest = 0s};
        if (backlog.begin_survey(now)) survey.census.emplace();
        for (const auto& [name, tenant] : tenants) {
            if (tenant.waiting.empty()) continue;
            survey.tally.waiting += std::ssize(tenant.waiting);
            survey.oldest = std::max(*survey.oldest, now - tenant.waiting.front());
            if (survey.census) survey.census->emplace(name, tenant.waiting.size());
        }
        backlog.end_survey(survey, now);
    }

    config::Jobs settings{.start_within = 2s};
    Backlog backlog;
    TimePoint now{1h};
    std::map<std::string, Tenant> tenants;
    std::int64_t turn = 0;
    std::int64_t completed = 0;
    Duration longest_wait{};
};

TEST(Backlog, AFloodGetsOnlyItsOwnTenantRefused) {
    for (const int others : {1, 10, 40}) {
        Queue queue;
        for (int other = 0; other < others; ++other)
            queue.tenants[std::to_string(other)].arriving = others == 1 ? 300 : 10;
        queue.run(5s, 0, 800);
        EXPECT_GT(queue.run(30s, 5000, 800), 0);
        for (const auto& [name, tenant] : queue.tenants)
            EXPECT_TRUE(name.empty() || tenant.refused == 0) << name;
        queue.longest_wait = {};
        queue.run(30s, 0, 800);
        EXPECT_LE(queue.longest_wait, 2s) << others;
    }
}

TEST(Backlog, ASecondFloodGetsItsHalf) {
    Queue queue;
    queue.run(10s, 2000, 800);
    queue.tenants["late"].arriving = 2000;
    queue.run(10s, 2000, 800);
    queue.tenants["late"].refused = 0;
    queue.longest_wait = {};
    EXPECT_NEAR(queue.run(10s, 2000, 800), 16'000, 400);
    EXPECT_NEAR(queue.tenants["late"].refused, 16'000, 400);
    EXPECT_LE(queue.longest_wait, 2s);
}

TEST(Backlog, ABurstMayUseWhatQuietTenantsLeave) {
    Queue queue;
    queue.run(5s, 1200, 800);
    for (int other = 0; other < 10; ++other) queue.tenants[std::to_string(other)].arriving = 10;
    queue.run(10s, 0, 800);
    EXPECT_EQ(queue.run(100ms, 10'000, 800), 0);
}

TEST(Shares, ACrowdOfSingleJobsIsAWaitToo) {
    Shares shares;
    for (int tenant = 0; tenant < 500; ++tenant) shares.on_admitted({std::to_string(tenant)});
    EXPECT_EQ(shares.wait({"new"}, {.capacity = 100}), 5);
    for (int tenant = 0; tenant < 2 * Shares::most_tenants; ++tenant)
        shares.on_admitted({std::to_string(tenant)});
    EXPECT_FALSE(shares.wait({"new"}, {.capacity = 100}));
    shares.begin_census();
    shares.end_census({});
    EXPECT_EQ(shares.wait({"new"}, {.capacity = 100}), 0);
}

TEST(Backlog, RefusesOnlyTheExcessAndStartsTheRestInTime) {
    Queue queue;
    EXPECT_NEAR(queue.run(60s, 1200, 800), 24'000 - 1'200, 200);
    EXPECT_LE(queue.longest_wait, 2s);
    EXPECT_NEAR(to_seconds(*queue.backlog.status(queue.now).drain_time), 1.6, 0.2);
}

TEST(Backlog, LightTrafficSaysNothingOfCapacity) {
    Queue queue;
    EXPECT_EQ(queue.run(60s, 10, 800) + queue.run(1s, 1500, 800), 0);
}

TEST(Backlog, AnOutageRefusesOnceTheObjectiveIsMissedAndLeavesNoTrace) {
    Queue queue;
    EXPECT_EQ(queue.run(2s, 100, 0), 0);
    EXPECT_GT(queue.run(60s, 100, 0), 5'900);
    queue.run(500ms, 0, 800);
    EXPECT_EQ(queue.run(10s, 700, 800), 0);
}

// Each period, the service holds the whole window, and queues what exceeds its `slots`.
std::int64_t settle(Pace& pace, double slots, Duration latency, int periods) {
    for (int period = 0; period < periods; ++period) {
        const double crowding = std::max(static_cast<double>(pace.window()) / slots, 1.0);
        for (int reply = 0; reply < 50; ++reply) pace.on_reply(from_seconds(to_seconds(latency) * crowding));
        pace.end_period({.held_back = true, .in_hand = pace.window(), .most = 256});
    }
    return pace.window();
}

TEST(Pace, FillsAServiceWithoutCrowdingIt) {
    Pace pace;
    EXPECT_GE(settle(pace, 16, 20ms, 8), 16);
    for (int second = 0; second < 120; ++second) {
        const std::int64_t window = settle(pace, 16, 20ms, 10);
        ASSERT_TRUE(window >= 16 && window <= 48) << window << " after " << second << " s";
    }
}

TEST(Pace, RecoversWhenTheServiceBecomesSlowerForGood) {
    Pace pace;
    settle(pace, 100, 20ms, 50);
    EXPECT_GE(settle(pace, 100, 400ms, 100), 100);
}

TEST(Pace, HalvesOnTroubleOnceAPeriodAndNeverStops) {
    Pace pace;
    ASSERT_EQ(settle(pace, 1000, 20ms, 30), 256);
    pace.on_trouble();
    pace.on_trouble();
    EXPECT_EQ(pace.window(), 128);
    for (int period = 0; period < 20; ++period) {
        pace.end_period({.held_back = true, .most = 256});
        pace.on_trouble();
    }
    EXPECT_EQ(pace.window(), 1);
}

TEST(Pace, PlacesGoByWeightToThoseWithFewest) {
    std::array<Claimant, 3> claimants{{{.weight = 3}, {}, {.in_hand = 9}}};
    share_out(claimants, 8);
    EXPECT_EQ((std::array{claimants[0].granted, claimants[1].granted, claimants[2].granted}),
              (std::array<std::int64_t, 3>{6, 2, 0}));
}

TEST(Verdict, AJobIsSentAgainOnlyWhenThatIsSafe) {
    Random random(1);
    const config::Jobs settings;
    for (unsigned status = 0; status < 600; status = std::max(status + 1, 200U)) {
        const auto state = [&](Attempted attempt) {
            attempt.status = status;
            return judge(attempt, settings, random).state;
        };
        const store::JobState last = status == 0 ? unknown : status < 400 ? succeeded : failed;
        EXPECT_EQ(state({}), last);
        EXPECT_EQ(state({.broke_off = true}), last);
        EXPECT_EQ(state({.number = 10, .repeatable = true}), last);
        EXPECT_EQ(state({.repeatable = true}),
                  status == 0 || status == 408 || status == 429 || status >= 500 ? delayed : last);
        EXPECT_EQ(state({.unprocessed = true}), delayed);
    }
}

TEST(Verdict, PausesGrowAndAreBounded) {
    Random random(1);
    const config::Jobs settings{.attempts = 1'000'000};
    const auto pause = [&](std::int64_t number, std::optional<Duration> asked) {
        return judge({.number = number, .repeatable = true, .retry_after = asked}, settings, random).delay;
    };
    EXPECT_NEAR(to_seconds(pause(3, {})), 1.5, 0.5);
    EXPECT_GE(pause(1, 20s), 20s);
    EXPECT_LE(pause(999'999, longest_duration), 10min);
}

TEST(Keys, QuotesAreOptional) {
    EXPECT_EQ(writes::parse_key(R"("a\"b\\")"), R"(a"b\)");
    EXPECT_EQ(writes::parse_key(R"(a"b\)"), R"(a"b\)");
    for (const char* bad : {R"("")", R"("a\")", R"("a\n")", R"("a"b")", "a\tb"})
        EXPECT_FALSE(writes::parse_key(bad)) << bad;
    EXPECT_NE(writes::digest({"ab", "c"}), writes::digest({"a", "bc"}));
}

TEST(Stored, AnyBytesComeBackAndDamageIsHarmless) {
    Random random(1);
    for (int round = 0; round < 200; ++round) {
        std::string body(random.below(40), '\0');
        for (char& byte : body) byte = "12:\0\xff"[random.below(5)];
        http::Head head{.status = 201, .has_body = true};
        head.fields.add("X-Odd", body);
        gateway::KeptReply reply(head);
        reply.body = body;
        reply.complete(head.fields);
        const std::string packed = writes::pack_reply(head, reply);
        const writes::StoredReply back = writes::unpack_reply(packed);
        ASSERT_TRUE(back.whole && back.head.status == 201 && back.body == body);
        ASSERT_TRUE(back.head.fields.find("x-odd") == body && back.trailers.find("x-odd") == body);
        const std::string cut = packed.substr(0, random.below(static_cast<std::uint32_t>(packed.size())));
        ASSERT_TRUE(body.starts_with(writes::unpack_reply(cut).body));
    }
}

}  // namespace
}  // namespace stopbank::jobs
