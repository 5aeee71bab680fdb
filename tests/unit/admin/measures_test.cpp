#include <gtest/gtest.h>

#include "admin/recent.hpp"

namespace stopbank::admin {
namespace {

using namespace std::chrono_literals;
using gateway::Spectrum;

TEST(Spectrum, EveryValueFallsInsideItsBucket) {
    for (std::size_t bucket = 0; bucket < Spectrum::size; ++bucket) {
        EXPECT_EQ(Spectrum::bucket_of(Spectrum::start_of(bucket)), bucket);
        EXPECT_EQ(Spectrum::bucket_of(Spectrum::start_of(bucket + 1) - 1), bucket);
    }
    EXPECT_EQ(Spectrum::bucket_of(UINT64_MAX), Spectrum::size - 1);
}

TEST(Activity, PercentilesSurviveCountersThatWrap) {
    gateway::RouteStats stats(2);
    for (auto& bucket : stats.of(0).latency.buckets) bucket.add(UINT32_MAX - 3);
    const Activity before = Activity::read(stats);
    for (std::uint64_t milliseconds = 1; milliseconds <= 1000; ++milliseconds) {
        stats.of(milliseconds % 2).latency.buckets[Spectrum::bucket_of(1000 * milliseconds)].add();
    }
    Activity activity = Activity::read(stats);
    activity -= before;
    for (const double rank : {0.5, 0.9, 0.99})
        EXPECT_NEAR(activity.percentile(rank).value(), rank, 0.06 * rank);
    EXPECT_FALSE(Activity().percentile(0.5));
}

TEST(Burn, EachWindowForgetsWhatIsOlder) {
    Burn burn;
    Burn::Mark mark;
    const auto pass = [&](Duration length, std::uint64_t missed_of_100) {
        for (const TimePoint end = mark.at + length; mark.at < end;) {
            burn.note(mark);
            mark = {mark.at + 1s, mark.judged + 100, mark.missed + missed_of_100};
        }
    };
    pass(2h, 0);
    pass(6min, 10);
    EXPECT_NEAR(burn.rate(mark, 5min, 0.99), 10, 1e-6);
    EXPECT_NEAR(burn.rate(mark, 1h, 0.99), 1, 0.02);
    pass(6min, 0);
    EXPECT_EQ(burn.rate(mark, 5min, 0.99), 0);
    EXPECT_NEAR(burn.rate(mark, 1h, 0.99), 1, 0.02);
    pass(55min, 0);
    EXPECT_EQ(burn.rate(mark, 1h, 0.99), 0);
}

TEST(TenantSampler, FindsAShareFromFewSamplesEvenWhenTenantsTakeTurns) {
    const gateway::RouteStats route(1);
    gateway::TenantSampler sampler;
    std::vector<gateway::TenantSample> samples;
    for (int request = 1; request <= 500'000; ++request) {
        sampler.offer(request % 4 == 0 ? "noisy" : std::to_string(request), route, gateway::Outcome::useful);
        if (request % 100'000 == 0) sampler.move_to(samples);
    }
    double noisy = 0;
    for (const auto& sample : samples) noisy += sample.name() == "noisy" ? sample.weight : 0;
    EXPECT_NEAR(noisy, 125'000, 15'000);
    EXPECT_LT(samples.size(), 7000);
}

TEST(TenantSampler, StaysSmallWhenNobodyReads) {
    const gateway::RouteStats route(1);
    gateway::TenantSampler sampler;
    for (int request = 0; request < 2'000'000; ++request) sampler.offer("a", route, gateway::Outcome::useful);
    std::vector<gateway::TenantSample> samples;
    sampler.move_to(samples);
    EXPECT_EQ(samples.size(), 2048);
}

TEST(History, IsBoundedAndKeepsWhatIsBeingWatched) {
    History history;
    const Scope watched{Scope::Kind::route, "watched"};
    std::size_t followed = 0;
    for (int second = 1; second <= 400; ++second) {
        const TimePoint now = TimePoint() + second * 1s;
        history.follow_if_room(Scope::Kind::route, "busy" + std::to_string(second));
        history.ask_for(watched, now);
        history.ask_for({Scope::Kind::route, "glanced" + std::to_string(second)}, now);
        followed = 0;
        history.add(now, 1s, [&](const Scope& /*scope*/) {
            ++followed;
            return History::Reading();
        });
    }
    EXPECT_EQ(followed, 49);
    EXPECT_EQ(history.ask_for(watched, never).size(), 300);
}

}  // namespace
}  // namespace stopbank::admin
