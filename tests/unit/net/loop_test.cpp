#include "net/loop.hpp"

#include <string>

#include <gtest/gtest.h>

#include "net/buffer.hpp"
#include "net/network.hpp"
#include "stopbank/random.hpp"

namespace stopbank::net {
namespace {

using namespace std::chrono_literals;

TEST(Timer, FiresAtItsLatestTimeOnly) {
    Loop loop;
    std::string fired;
    Timer moved_later(loop, [&] { fired += "later "; });
    Timer moved_sooner(loop, [&] { fired += "sooner "; });
    Timer cancelled(loop, [&] { fired += "cancelled "; });
    Timer last(loop, [&] { loop.stop(); });
    moved_later.set(loop.now() - 5s);
    moved_later.set(loop.now() + 1h);
    moved_sooner.set(loop.now() + 1h);
    moved_sooner.set(loop.now() - 3s);
    cancelled.set(loop.now() - 4s);
    cancelled.cancel();
    last.set(loop.now() - 1s);
    loop.run();
    EXPECT_EQ(fired, "sooner ");
}

TEST(Buffer, BehavesAsAQueueOfBytes) {
    Random random(1);
    Buffer buffer;
    std::string model;
    for (int step = 0; step < 2000; ++step) {
        const std::string bytes(random.below(1U << random.below(15)), static_cast<char>(step));
        buffer.append(bytes);
        model += bytes;
        const std::size_t used = std::min<std::size_t>(random.below(3000), model.size());
        buffer.consume(used);
        model.erase(0, used);
        ASSERT_EQ(buffer.view(), model);
    }
}

TEST(Network, HoldsExactlyItsRange) {
    const auto holds = [](const char* network, const char* host) {
        return Network::parse(network).value().contains(Network::of_host(host).value());
    };
    EXPECT_TRUE(holds("172.16.0.0/12", "172.31.255.255"));
    EXPECT_FALSE(holds("172.16.0.0/12", "172.32.0.0"));
    EXPECT_TRUE(holds("192.0.2.1", "::ffff:192.0.2.1"));
    EXPECT_TRUE(holds("2001:db8::/32", "2001:DB8:0::7"));
    EXPECT_FALSE(holds("0.0.0.0/0", "::1"));
    EXPECT_FALSE(holds("0.0.0.0/0", "unix"));
    for (const char* junk : {"", "10.0.0.0/33", "10.0.0.0/", "10.0.0/8", "unix/1"})
        EXPECT_FALSE(Network::parse(junk));
}

}  // namespace
}  // namespace stopbank::net
