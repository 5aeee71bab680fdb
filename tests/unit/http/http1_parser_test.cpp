#include "http/http1_parser.hpp"

#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "stopbank/random.hpp"

namespace stopbank::http {
namespace {

constexpr std::size_t head_limit = 512;

std::string written(const Fields& fields) {
    std::string text;
    for (const Field& field : fields) text += " " + std::string(field.name) + "=" + std::string(field.value);
    return text;
}

// What a connection would make of the bytes, if they came in pieces of the sizes that `next_size` gives.
template <Role role, class NextSize>
std::string transcript(std::string_view bytes, NextSize next_size) {
    Http1Parser<role> parser;
    Head head;
    std::string held;
    std::string told;
    while (!bytes.empty()) {
        const std::string_view piece = bytes.substr(0, next_size());
        bytes.remove_prefix(piece.size());
        for (held += piece; !held.empty();) {
            const auto part = parser.parse(held, head_limit, head);
            if (part.fault != nullptr) return told + "!";
            if (part.used == 0) break;
            if (part.head) {
                told += role == Role::request ? "[" + std::string(head.method) + " " +
                                                    std::string(head.authority) + std::string(head.target)
                                              : "[" + std::to_string(head.status);
                told += written(head.fields) + "]";
            }
            told += part.body;
            if (part.end) told += "<" + (part.head ? "" : written(head.fields)) + ">";
            held.erase(0, part.used);
        }
    }
    return told;
}

template <Role role = Role::request>
std::string whole(std::string_view bytes) {
    return transcript<role>(bytes, [&] { return bytes.size(); });
}

std::string post(const std::string& fields, const std::string& body = "") {
    return "POST / HTTP/1.1\r\nHost: h\r\n" + fields + "\r\n" + body;
}

const std::string chunked = "Transfer-Encoding: chunked\r\n";

TEST(Http1Parser, ReadsPipelinedRequestsOfEveryFraming) {
    EXPECT_EQ(whole(post("Content-Length: 2\r\n", "ab\r\n") +
                    post(chunked, "1;x=y\r\nc\r\n0\r\nSum: 1\r\nHost: evil\r\n\r\n") +
                    "GET http://other?q HTTP/1.1\r\nHost: h\r\n\r\n"),
              "[POST h/]ab<>[POST h/]c< Sum=1>[GET other/?q]<>");
}

TEST(Http1Parser, TakesOutWhatBelongsToTheConnection) {
    EXPECT_EQ(whole(post("Connection: X-Hop, upgrade\r\nx-hop: 1\r\nUpgrade: h2c\r\nKeep-Alive: 5\r\nTE: "
                         "gzip\r\nX-End: 2\r\n")),
              "[POST h/ X-End=2]<>");
}

TEST(Http1Parser, RefusesWhatTwoRecipientsCouldFrameDifferently) {
    const std::vector<std::string> faulty_fields = {"Content-Length: 1\r\n" + chunked,
                                                    chunked + "Content-Length: 1\r\n",
                                                    chunked + chunked,
                                                    "Content-Length: 1\r\nContent-Length: 2\r\n",
                                                    "Content-Length: +1\r\n",
                                                    "Content-Length : 1\r\n",
                                                    "Content-Length: 99999999999999999999\r\n",
                                                    "Transfer-Encoding: gzip\r\n",
                                                    "Transfer-Encoding: gzip, chunked\r\n",
                                                    "Transfer-Encoding:\r\n chunked\r\n",
                                                    "A: b\r\n c\r\n",
                                                    "A: b\nContent-Length: 1\r\n",
                                                    "Host: again\r\n",
                                                    "A: " + std::string(head_limit, 'a') + "\r\n"};
    for (const std::string& fields : faulty_fields) EXPECT_EQ(whole(post(fields)), "!") << fields;
    EXPECT_EQ(whole("POST / HTTP/1.0\r\n" + chunked + "\r\n"), "!");
    EXPECT_EQ(whole(post(chunked, "1\r\nab\r\n0\r\n\r\n")), "[POST h/]a!");
}

TEST(Http1Parser, ARequestWithABodyOpensNoWebSocket) {
    const auto opens = [](const std::string& framing) {
        const std::string bytes =
            "GET / HTTP/1.1\r\nHost: h\r\nConnection: upgrade\r\nUpgrade: websocket\r\n" + framing + "\r\n";
        Head head;
        EXPECT_TRUE(Http1Parser<Role::request>().parse(bytes, head_limit, head).head);
        return head.websocket;
    };
    EXPECT_TRUE(opens(""));
    EXPECT_TRUE(opens("Content-Length: 0\r\n"));
    EXPECT_FALSE(opens("Content-Length: 1\r\n"));
    EXPECT_FALSE(opens(chunked));
}

TEST(Http1Parser, FramesResponsesByStatus) {
    EXPECT_EQ(whole<Role::response>("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 304\r\nContent-Length: 9\r\n\r\n"
                                    "HTTP/1.0 200 OK\r\n\r\nto the end"),
              "[103]<>[304]<>[200]to the end");
    EXPECT_EQ(whole<Role::response>("HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"), "!");
}

TEST(Http1Parser, FindsAFaultWithoutWaitingForTheEndOfTheHead) {
    for (const std::string& start :
         {std::string("GET / HTTP/1.1\n"), std::string("GET / HTTP/9\r\n"),
          std::string("GET / HTTP/1.1\r\nHost: h\n\n"), post(chunked, "0\r\nA: b\r\nc\r\n")}) {
        EXPECT_TRUE(transcript<Role::request>(start, [] { return 1; }).ends_with('!')) << start;
    }
}

template <Role role>
void expect_same_however_split(const std::string& sample) {
    constexpr std::string_view troublesome = "\r\n \t:;,0aF";
    Random random(1);
    int faults = 0;
    constexpr int rounds = 3000;
    for (int round = 0; round < rounds; ++round) {
        std::string bytes = sample;
        for (std::uint32_t edits = random.below(3); edits > 0; --edits) {
            const std::size_t place = random.below(static_cast<std::uint32_t>(bytes.size()));
            bytes.replace(place, random.below(2), random.below(2),
                          troublesome[random.below(troublesome.size())]);
        }
        const std::string expected = whole<role>(bytes);
        const std::uint32_t most = 1 + random.below(40);
        ASSERT_EQ(transcript<role>(bytes, [&] { return 1 + random.below(most); }), expected) << bytes;
        faults += expected == "!" ? 1 : 0;
    }
    EXPECT_GT(faults, 0);
    EXPECT_LT(faults, rounds / 2);
}

TEST(Http1Parser, RequestsReadTheSameHoweverTheyAreSplit) {
    expect_same_however_split<Role::request>(
        post("Content-Length: 3\r\n", "abc") +
        post(chunked, "a;e=\"v\"\r\n0123456789\r\n1\r\nx\r\n0\r\nT: u\r\n\r\n") + post(chunked, "0\r\n\r\n") +
        post(""));
}

TEST(Http1Parser, ResponsesReadTheSameHoweverTheyAreSplit) {
    expect_same_however_split<Role::response>(
        "HTTP/1.1 100\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab"
        "HTTP/1.1 200 OK\r\n" +
        chunked + "\r\n2\r\ncd\r\n0\r\n\r\n");
}

}  // namespace
}  // namespace stopbank::http
