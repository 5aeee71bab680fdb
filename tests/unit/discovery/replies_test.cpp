#include <fmt/core.h>
#include <gtest/gtest.h>

#include "discovery/registry_replies.hpp"
#include "discovery/slices.hpp"
#include "discovery/srv_reply.hpp"
#include "stopbank/random.hpp"

namespace stopbank::discovery {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

// Each target as host:port, with "*weight" and "@priority" where those are not the defaults.
std::string text(const Answer& answer) {
    std::string all;
    for (const Target& target : answer.targets) {
        all += fmt::format("{}{}:{}", all.empty() ? "" : " ", target.host, target.port);
        if (target.weight != 1) all += fmt::format("*{}", target.weight);
        if (target.priority != 0) all += fmt::format("@{}", target.priority);
    }
    return answer.skipped == 0 ? all : fmt::format("{} (skipped {})", all, answer.skipped);
}

TEST(Target, AddressesGetOneSpelling) {
    EXPECT_EQ(make_target("2001:DB8:0:0::01", 80).value().host, "2001:db8::1");
    EXPECT_EQ(make_target("[::1]", 80).value().host, "::1");
    EXPECT_EQ(make_target("::FFFF:7f00:2", 80).value().host, "127.0.0.2");
    EXPECT_FALSE(make_target("127.0.0.1", 65535).value().named);
    EXPECT_TRUE(make_target("db_1.example.", 1).value().named);
}

TEST(Target, WhatCannotBeCalledIsRefused) {
    for (const std::string& host :
         {""s, "."s, "a..b"s, "127.0.0.999"s, "127.1"s, "0.0.0.0"s, "::"s, "::ffff:0.0.0.0"s, "a b"s, "a:80"s,
          "http://a"s, "127.0.0.1\0x"s, "a\r\nb"s, std::string(64, 'a')}) {
        EXPECT_FALSE(make_target(host, 80)) << host;
    }
    for (const int port : {-1, 0, 65536}) EXPECT_FALSE(make_target("a", port)) << port;
}

const std::string consul_reply = R"([
  {"Node": {"Address": "127.0.0.1"}, "Service": {"Address": "", "Port": 1}, "Checks": []},
  {"Node": {"Address": "127.0.0.1"}, "Checks": [{"Status": "passing"}],
   "Service": {"Address": "a.test", "Port": 2, "Weights": {"Passing": 9, "Warning": 3}}},
  {"Service": {"Address": "::1", "Port": 3, "Weights": {"Passing": 9, "Warning": 3}},
   "Checks": [{"Status": "warning"}, {"Status": "passing"}]},
  {"Service": {"Address": "::1", "Port": 4, "Weights": {"Passing": 9, "Warning": 0}},
   "Checks": [{"Status": "warning"}]},
  {"Service": {"Address": "::1", "Port": 5}, "Checks": [{"Status": "passing"}, {"Status": "critical"}]}])";

TEST(Consul, TheWorstCheckChoosesTheWeight) {
    EXPECT_EQ(text(read_consul_reply(consul_reply)), "127.0.0.1:1 a.test:2*9 ::1:3*3");
}

TEST(Consul, MalformedEntriesAreSkippedAndCounted) {
    EXPECT_EQ(text(read_consul_reply(R"([null, 7, {"Service": {"Address": "a"}},
        {"Service": {"Address": "a", "Port": 1.5}}, {"Service": {"Address": ["a"], "Port": 1}},
        {"Service": {"Address": "a", "Port": 1, "Weights": {"Passing": -1}}},
        {"Service": {"Address": "a", "Port": 1, "Weights": {"Passing": 4294967297}}},
        {"Service": {"Address": "good", "Port": 1, "Meta": {"note": ")"
                                     "\xff\"}}}]")),
              "good:1 (skipped 7)");
}

TEST(Consul, AReplyThatIsNoListIsNotAnEmptyOne) {
    for (const std::string& body : {""s, "null"s, "{}"s, "[{}"s, "<html>"s, std::string(100'000, '[')}) {
        EXPECT_THROW((void)read_consul_reply(body), BadReply) << body.substr(0, 10);
    }
    EXPECT_EQ(text(read_consul_reply("[]")), "");
}

TEST(Consul, TheIndexRestartsWhenItFallsAndIsNeverTakenAsZero) {
    EXPECT_EQ(next_consul_index(5, "18446744073709551615"), 18446744073709551615U);
    EXPECT_EQ(next_consul_index(5, "5"), 5U);
    EXPECT_EQ(next_consul_index(5, "4"), 0U);
    for (const char* field : {"0", "", "-3", "soon"}) EXPECT_EQ(next_consul_index(0, field), 1U) << field;
}

const std::string eureka_reply = R"({"application": {"name": "A", "instance": [
  {"ipAddr": "127.0.0.1", "hostName": "a", "status": "UP", "port": {"$": 1, "@enabled": "true"},
   "metadata": {"@class": "java.util.Collections$EmptyMap"}},
  {"hostName": "b", "status": "UP", "port": {"$": "2", "@enabled": true}, "metadata": {"weight": "5"}},
  {"ipAddr": "127.0.0.3", "status": "OUT_OF_SERVICE", "port": {"$": 3}},
  {"ipAddr": "127.0.0.4", "status": "UP", "port": {"$": 4, "@enabled": "false"}},
  {"ipAddr": "127.0.0.5", "port": {"$": 5}}]}})";

TEST(Eureka, OnlyInstancesThatAreUpOnAPlainPortAreUsed) {
    EXPECT_EQ(text(read_eureka_reply(eureka_reply)), "127.0.0.1:1 b:2*5 (skipped 2)");
}

TEST(Eureka, ALoneInstanceNeedNotBeInAList) {
    EXPECT_EQ(text(read_eureka_reply(
                  R"({"application": {"instance": {"ipAddr": "::1", "status": "UP", "port": {"$": 1}}}})")),
              "::1:1");
    EXPECT_THROW((void)read_eureka_reply(R"({"error": "busy"})"), BadReply);
}

const std::string http_port = R"([{"name": "http", "port": 80, "protocol": "TCP"}])";

std::string slice(const std::string& name, const std::string& endpoints, const std::string& ports = http_port,
                  const std::string& type = "IPv4") {
    return fmt::format(
        R"({{"metadata": {{"name": "{0}", "resourceVersion": "v-{0}"}}, "addressType": "{1}", )"
        R"("ports": {2}, "endpoints": {3}}})",
        name, type, ports, endpoints);
}

std::string one(const std::string& address) {
    return R"([{"addresses": [")" + address + R"("]}])";
}

std::string page(const std::string& items, const std::string& more = "") {
    return R"({"metadata": {"resourceVersion": "7", "continue": ")" + more + R"("}, "items": [)" + items +
           "]}";
}

std::string event(const std::string& type, const std::string& object) {
    return R"({"type": ")" + type + R"(", "object": )" + object + "}\n";
}

std::string listed(const std::string& port, const std::string& items) {
    Slices slices(port);
    try {
        EXPECT_EQ(slices.add_page(page(items)), "");
        return text(slices.answer());
    } catch (const BadReply& problem) {
        return problem.what();
    }
}

TEST(Slices, TerminatingEndpointsAndIpv6ComeAfterTheRest) {
    const std::string endpoints = R"([{"addresses": ["127.0.0.1", "127.0.0.99"]},
        {"addresses": ["127.0.0.2"], "conditions": {"ready": false, "serving": true}},
        {"addresses": ["127.0.0.3"], "conditions": {"ready": false, "serving": true, "terminating": true}},
        {"addresses": ["127.0.0.4"], "conditions": {"ready": true, "serving": false, "terminating": true}},
        {"addresses": ["127.0.0.5"], "conditions": {"ready": false, "terminating": true}},
        {"addresses": []}])";
    EXPECT_EQ(listed("", slice("a", endpoints) + "," + slice("b", one("::1"), http_port, "IPv6")),
              "127.0.0.1:80 127.0.0.3:80@2 ::1:80@1 (skipped 1)");
}

TEST(Slices, ThePortIsChosenByNameOrNumberAndNeverGuessed) {
    const std::string two =
        slice("a", one("a"), R"([{"name": "http", "port": 80}, {"name": "grpc", "port": 90},
                                                    {"name": "dns", "port": 53, "protocol": "UDP"}])");
    const std::string advice =
        ": set `port` to a port's name, or to a number that the pods listen on (80, 90)";
    EXPECT_EQ(listed("grpc", two), "a:90");
    EXPECT_EQ(listed("80", two), "a:80");
    EXPECT_EQ(listed("", two), "the service has several ports" + advice);
    EXPECT_EQ(listed("dns", two), "the service has no port dns" + advice);
    EXPECT_EQ(listed("grpc", two + "," + slice("b", one("b"))), "a:90");
    EXPECT_EQ(listed("8080", slice("a", one("a"), "null")), "a:8080");
    EXPECT_EQ(listed("http", slice("a", "null", "null")), "");
}

const std::string watch_stream =
    event("ADDED", slice("b", one("b"))) + "\r\n" + event("MODIFIED", slice("a", one("c"))) +
    event("ADDED", slice("d", one("d"))) + event("DELETED", slice("b", one("b"))) +
    event("BOOKMARK", R"({"metadata": {"resourceVersion": "99"}})");

TEST(Slices, AWatchReadsAlikeHoweverItIsSplit) {
    for (std::size_t step = 1; step <= watch_stream.size(); step += 7) {
        Slices slices("http");
        ASSERT_EQ(slices.add_page(page(slice("a", one("a")), "next")), "next");
        ASSERT_EQ(slices.version(), "7");
        std::string stream;
        for (std::size_t at = 0; at < watch_stream.size(); at += step) {
            ASSERT_NE(slices.add_events(stream += watch_stream.substr(at, step)), Slices::Progress::expired);
        }
        ASSERT_EQ(stream, "");
        ASSERT_EQ(text(slices.answer()), "c:80 d:80");
        ASSERT_EQ(slices.version(), "99");
    }
}

TEST(Slices, OnlyStatus410MeansThatTheVersionExpired) {
    Slices slices("");
    std::string stream = event("ADDED", slice("a", one("a"))) + event("ERROR", R"({"code": 410})");
    EXPECT_EQ(slices.add_events(stream), Slices::Progress::expired);
    stream = event("ERROR", R"({"code": 500})");
    EXPECT_THROW((void)slices.add_events(stream), BadReply);
}

TEST(Slices, AWatchCannotGrowWithoutBound) {
    std::string thousand = "[";
    for (int i = 0; i < 999; ++i) thousand += R"({"addresses": ["a"]},)";
    thousand.back() = ']';
    Slices slices("");
    const auto add = [&](std::size_t number) {
        std::string stream = event("ADDED", slice(std::to_string(number), thousand));
        return slices.add_events(stream);
    };
    for (std::size_t i = 0; i < max_targets / 1000; ++i) add(i);
    EXPECT_EQ(add(0), Slices::Progress::changed);
    EXPECT_THROW(add(max_targets), BadReply);
}

struct Srv {
    char priority, weight, port, ttl;
    std::string host;  // as labels on the wire
};

std::string srv_packet(const std::vector<Srv>& records) {
    std::string packet =
        "\0\1\x81\x80\0\1\0"s + static_cast<char>(records.size()) + "\0\0\0\0\1s\0\0\x21\0\1"s;
    for (const Srv& record : records) {
        packet += "\xc0\x0c\0\x21\0\1\0\0\0"s + record.ttl + '\0' + static_cast<char>(7 + record.host.size());
        packet += std::string{0, record.priority, 0, record.weight, 0, record.port} + record.host + '\0';
    }
    return packet;
}

SrvReply read_packet(const std::string& packet) {
    return read_srv_reply(std::vector<unsigned char>(packet.begin(), packet.end()));
}

TEST(Srv, KeepsPrioritiesWeightsAndTheShortestTtl) {
    const SrvReply reply =
        read_packet(srv_packet({{1, 5, 80, 60, "\1x"}, {2, 7, 81, 9, "\1y"}, {1, 1, 0, 30, "\1z"}}));
    EXPECT_EQ(text(reply.answer), "x.:80*5@1 y.:81*7@2 (skipped 1)");
    EXPECT_EQ(reply.ttl, Duration(9s));
}

TEST(Srv, WeightZeroGetsATinyShareOrAnEqualOne) {
    EXPECT_EQ(text(read_packet(srv_packet({{0, 0, 1, 1, "\1x"}, {0, 2, 1, 1, "\1y"}})).answer),
              "x.:1 y.:1*200");
    EXPECT_EQ(text(read_packet(srv_packet({{0, 0, 1, 1, "\1x"}, {0, 0, 1, 1, "\1y"}})).answer), "x.:1 y.:1");
}

TEST(Srv, TheRootAsTargetMeansNoService) {
    EXPECT_EQ(text(read_packet(srv_packet({{0, 0, 0, 1, ""}})).answer), "");
}

std::string damaged(std::string bytes, Random& random) {
    const std::string likely = "0123456789-\"{}[],:.e\0\xc0\xff"s;
    for (std::uint32_t edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
        const auto anywhere = [&] { return random.below(static_cast<std::uint32_t>(bytes.size())); };
        const std::size_t at = anywhere();
        switch (random.below(3)) {
            case 0: bytes[at] = likely[random.next() % likely.size()]; break;
            case 1: bytes.erase(at, 1 + random.below(8)); break;
            default: bytes.insert(at, bytes.substr(anywhere(), 4));
        }
    }
    return bytes;
}

// Any bytes give either BadReply or targets that can be called. The sanitizers watch the rest.
void fuzz(const std::string& sample, Answer (*read)(const std::string&)) {
    Random random(1);
    int accepted = 0;
    for (int round = 0; round < 3000; ++round) {
        const std::string bytes = damaged(sample, random);
        try {
            for (const Target& target : read(bytes).targets) {
                ASSERT_EQ(make_target(target.host, target.port).value().host, target.host) << bytes;
                ASSERT_GT(target.weight, 0U) << bytes;
            }
            ++accepted;
        } catch (const BadReply& problem) {
            ASSERT_STRNE(problem.what(), "");
        }
    }
    EXPECT_GT(accepted, 100) << "the damage is too great to reach past the syntax";
}

TEST(Replies, DamagedOnesAreRefusedOrReadSafely) {
    fuzz(consul_reply, [](const std::string& bytes) { return read_consul_reply(bytes); });
    fuzz(eureka_reply, [](const std::string& bytes) { return read_eureka_reply(bytes); });
    fuzz(srv_packet({{1, 5, 80, 60, "\3one\4test"}, {2, 0, 81, 9, "\3two\4test"}}),
         [](const std::string& bytes) { return read_packet(bytes).answer; });
    fuzz(page(slice("a", one("127.0.0.1"))), [](const std::string& bytes) {
        Slices slices("http");
        (void)slices.add_page(bytes);
        return slices.answer();
    });
    fuzz(watch_stream, [](const std::string& bytes) {
        Slices slices("");
        std::string stream = bytes;
        (void)slices.add_events(stream);
        return slices.answer();
    });
}

}  // namespace
}  // namespace stopbank::discovery
