#include "http/values.hpp"

#include <gtest/gtest.h>

namespace stopbank::http {
namespace {

using namespace std::chrono_literals;

constexpr std::time_t noon = 1'772'539'200;  // 3 March 2026

TEST(RetryAfter, IsSecondsOrADateInAnyOfItsForms) {
    EXPECT_EQ(parse_retry_after("7", noon), 7s);
    EXPECT_EQ(parse_retry_after("Tue, 03 Mar 2026 12:00:02 GMT", noon), 2s);
    EXPECT_EQ(parse_retry_after("Tuesday, 03-Mar-26 12:01:00 GMT", noon), 60s);
    EXPECT_EQ(parse_retry_after("Tue Mar  3 12:00:05 2026", noon), 5s);
    EXPECT_EQ(parse_retry_after(date_text(noon - 10), noon), 0s);
    EXPECT_EQ(parse_retry_after("99999999999999999999999", noon), longest_duration);
    for (const char* junk : {"", "soon", "-1", "1.5", "1 2"})
        EXPECT_EQ(parse_retry_after(junk, noon), std::nullopt);
}

TEST(StatedTimeout, IsTheLeastThatMakesSense) {
    Fields fields;
    fields.add("x-envoy-expected-rq-timeout-ms", "0");
    fields.add("X-Timeout-Ms", "-5");
    EXPECT_EQ(stated_timeout(fields), std::nullopt);
    fields.add("grpc-timeout", "99999999H");
    EXPECT_EQ(stated_timeout(fields), longest_duration);
    fields.add("x-timeout-ms", "750.9");
    EXPECT_EQ(stated_timeout(fields), 750ms);
    fields.add("grpc-timeout", "300000u");
    EXPECT_EQ(stated_timeout(fields), 300ms);
}

TEST(Token, EveryNameIsFoundInAnyCase) {
    for (auto index = 1U; index <= static_cast<unsigned>(Token::x_timeout_ms); ++index) {
        std::string name(name_of(static_cast<Token>(index)));
        for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
        EXPECT_EQ(token_of(name), static_cast<Token>(index)) << name;
        name.insert(1, "_").erase(2, 1);
        EXPECT_EQ(token_of(name), Token::other) << name;
    }
}

TEST(HostOf, LeavesOutThePortAndAFinalDot) {
    EXPECT_EQ(host_of("example.com.:8080"), "example.com");
    EXPECT_EQ(host_of("[::1]:8080"), "[::1]");
}

}  // namespace
}  // namespace stopbank::http
