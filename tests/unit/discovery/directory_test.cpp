#include "discovery/directory.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <atomic>
#include <semaphore>
#include <thread>

#include <gtest/gtest.h>

namespace stopbank::discovery {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 15s;

// Its resolver is a socket that never answers.
class DirectoryTest : public testing::Test {
protected:
    void SetUp() override {
        sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        ASSERT_EQ(bind(silent, reinterpret_cast<sockaddr*>(&address), size), 0);
        ASSERT_EQ(getsockname(silent, reinterpret_cast<sockaddr*>(&address), &size), 0);
        port = ntohs(address.sin_port);
    }
    void TearDown() override { close(silent); }

    [[nodiscard]] config::Discovery written(std::vector<config::StaticEndpoint> endpoints) const {
        return {.source = config::StaticSource{std::move(endpoints)},
                .resolvers = {{"127.0.0.1", port}},
                .refresh = 10ms};
    }

    int silent = socket(AF_INET, SOCK_DGRAM, 0);
    std::uint16_t port = 0;
    std::counting_semaphore<> called{0};
    Directory directory;
};

TEST_F(DirectoryTest, NumericAddressesAreListedBeforeFollowReturns) {
    Listing listing;
    const auto subscription = directory.follow(
        written({{{"0:0::1", 80}, true}, {{"127.0.0.2", 81}, true}, {{"127.0.0.1", 80}, false, 3}}),
        [&](const Listing& given) { listing = given; });
    const std::vector<EndpointSpec> expected{
        {"127.0.0.1:80", "", 3}, {"127.0.0.2:81", "127.0.0.2:81", 1}, {"[::1]:80", "[0:0::1]", 1}};
    EXPECT_EQ(listing.endpoints, expected);
}

TEST_F(DirectoryTest, LocalhostIsListedWhileAnotherNameGetsNoAnswer) {
    Listing listing;
    auto subscription = directory.follow(written({{{"silent.test", 1}}, {{"localhost", 2}, true}}),
                                         [&](const Listing& given) {
                                             listing = given;
                                             if (given.endpoints) called.release();
                                         });
    ASSERT_TRUE(called.try_acquire_for(patience));
    subscription.reset();
    const std::vector<EndpointSpec> expected{{"127.0.0.1:2", "localhost:2", 1, "localhost"}};
    EXPECT_EQ(listing.endpoints, expected);
    EXPECT_TRUE(listing.error.starts_with("silent.test: ")) << listing.error;
}

TEST_F(DirectoryTest, EndingASubscriptionWaitsForTheCallUnderWay) {
    std::atomic<bool> inside = false;
    auto subscription = directory.follow(written({{{"localhost", 1}}}), [&](const Listing&) {
        inside = true;
        called.release();
        std::this_thread::sleep_for(50ms);
        inside = false;
    });
    ASSERT_TRUE(called.try_acquire_for(patience));
    subscription.reset();
    EXPECT_FALSE(inside);
    while (called.try_acquire()) continue;
    EXPECT_FALSE(called.try_acquire_for(300ms));
}

TEST_F(DirectoryTest, ASubscriptionMayEndItself) {
    std::binary_semaphore stored(0);
    std::unique_ptr<Directory::Subscription> subscription;
    {
        Directory own;
        subscription = own.follow(written({{{"localhost", 1}}}), [&](const Listing&) {
            stored.acquire();
            subscription.reset();
            called.release();
        });
        stored.release();
        ASSERT_TRUE(called.try_acquire_for(patience));
    }
    EXPECT_EQ(subscription, nullptr);
}

TEST_F(DirectoryTest, ASubscriptionMayOutliveItsDirectory) {
    const auto captured = std::make_shared<int>();
    auto subscription = Directory().follow(written({{{"silent.test", 1}}}), [captured](const Listing&) {});
    subscription.reset();
    EXPECT_EQ(captured.use_count(), 1);
}

}  // namespace
}  // namespace stopbank::discovery
