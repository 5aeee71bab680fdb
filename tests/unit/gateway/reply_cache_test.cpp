#include <gtest/gtest.h>

#include "gateway/cache_rules.hpp"
#include "gateway/cache_visit.hpp"
#include "stopbank/random.hpp"

namespace stopbank::gateway {
namespace {

using namespace std::chrono_literals;

http::Head request(std::string_view target, std::string_view owner) {
    http::Head head{.method = "GET", .target = target, .authority = "bank"};
    head.fields.add("Authorization", owner);
    return head;
}

struct CachedFallback : testing::Test {
    CacheVisit visit(const http::Head& head) {
        return {cache, cache.key(*shelf, resource_of(head), owned_url(head, settings, "").value()), head,
                settings};
    }

    void relay(CacheVisit& reading, std::string_view body, const http::Head& reply = {.status = 200}) const {
        reading.on_head(reply, now);
        reading.on_body(body);
        reading.on_end();
    }

    void store(const http::Head& head, std::string_view body, const http::Head& reply = {.status = 200}) {
        CacheVisit reading = visit(head);
        relay(reading, body, reply);
    }

    std::string last_good(const http::Head& head) {
        const auto copy = visit(head).last_good(now);
        return copy ? copy->reply->body : "none";
    }

    config::CachedFallback settings{.max_age = 1min, .per = {"Authorization"}, .max_bytes = 20'000};
    ReplyCache cache;
    std::shared_ptr<ReplyCache::Shelf> shelf = cache.new_shelf();
    TimePoint now{1h};
    const http::Head first = request("/balance", "first");
};

TEST_F(CachedFallback, AReadThatOverlapsAWriteIsNotKept) {
    CacheVisit reading = visit(first);
    cache.note_write(resource_of(request("//b%61lance/?amount=5", "second")));
    relay(reading, "before the write");
    EXPECT_EQ(last_good(first), "none");
}

TEST_F(CachedFallback, AgeCountsFromTheOrigin) {
    http::Head reply{.status = 200};
    reply.fields.add("Age", "50");
    store(first, "old", reply);
    now += 9s;
    EXPECT_EQ(last_good(first), "old");
    now += 1s;
    EXPECT_EQ(last_good(first), "none");
}

TEST_F(CachedFallback, IsBoundedAndNeverWrong) {
    Random random(1);
    std::map<std::pair<std::string, std::string>, std::string> truth;
    int hits = 0;
    for (int step = 0; step < 5000; ++step) {
        const std::string target = "/" + std::to_string(random.below(8));
        const std::string owner = std::to_string(random.below(8));
        const http::Head head = request(target, owner);
        if (random.below(20) == 0) {
            cache.note_write(resource_of(head));
            std::erase_if(truth, [&](const auto& entry) { return entry.first.first == target; });
        } else if (random.below(2) == 0) {
            store(head, truth[{target, owner}] = std::to_string(step) + std::string(random.below(900), '.'));
        } else if (const std::string found = last_good(head); found != "none") {
            ASSERT_EQ(found, (truth[{target, owner}]));
            ++hits;
        }
        ASSERT_LE(cache.bytes(*shelf), settings.max_bytes);
    }
    EXPECT_GT(hits, 100);
}

}  // namespace
}  // namespace stopbank::gateway
