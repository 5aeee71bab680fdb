#include "net/network.hpp"

#include <gtest/gtest.h>

namespace stopbank::net {
namespace {

TEST(Network, AnIpv4AddressIsTheSameInEverySpelling) {
    for (const char* spelling :
         {"::ffff:127.0.0.9", "::FFFF:127.0.0.9", "::ffff:7f00:9", "0:0:0:0:0:ffff:127.0.0.9"}) {
        EXPECT_EQ(Network::of_host(spelling), Network::of_host("127.0.0.9")) << spelling;
    }
    EXPECT_EQ(Network::of_host("::ffff:1:127.0.0.9").value().address(), "::ffff:1:7f00:9");
    EXPECT_FALSE(Network::of_host("::ffff:::ffff:127.0.0.9"));
}

}  // namespace
}  // namespace stopbank::net
