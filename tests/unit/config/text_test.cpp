// How a file is saved, what it refers to, and how single values are spelled.

#include <gtest/gtest.h>

#include "config/scalars.hpp"
#include "scratch.hpp"
#include "stopbank/random.hpp"

namespace stopbank::config {
namespace {

using namespace std::chrono_literals;

std::string utf16(std::string_view ascii, bool little_endian) {
    std::string bytes = little_endian ? "\xff\xfe" : "\xfe\xff";
    for (const char c : ascii) bytes += little_endian ? std::string{c, '\0'} : std::string{'\0', c};
    return bytes;
}

std::string with_body(const std::string& value) {
    return on_route("fallback:\n      static:\n        body: " + value);
}

std::string body_of(const std::string& file) {
    return load(file).routes.at(0).static_fallback.value().body;
}

template <class Parser>
void expect_refused(const Parser& parser, std::string_view says, std::initializer_list<std::string> texts) {
    for (const std::string& text : texts) {
        try {
            parser(text);
            ADD_FAILURE() << "accepted " << text;
        } catch (const BadValue& bad) {
            EXPECT_TRUE(std::string_view(bad.what()).contains(says)) << text << " " << bad.what();
        }
    }
}

TEST(File, HowItIsSavedChangesNothing) {
    const auto savings = [](const std::string& text) {
        const std::string crlf = replaced(text, "\n", "\r\n");
        return std::vector{crlf,
                           "\ufeff" + crlf,
                           replaced(text, "\n", "\r"),
                           utf16(crlf, true),
                           utf16(text, false),
                           text.substr(0, text.size() - 1),
                           text + "---\n",
                           text + "\t\n\t# caf\xe9\n"};
    };
    for (const std::string& file : savings(with_body("|\n          one\n          \ttwo"))) {
        EXPECT_EQ(body_of(file), "one\n\ttwo\n");
    }
    const std::string bad = replaced(on_route("deadline: 5"), "listen", "lisen");
    for (const std::string& file : savings(bad)) EXPECT_EQ(faults_of(file), faults_of(bad));
}

TEST(File, OwnKeysWinOverMergedOnesAndEarlierMergesOverLater) {
    const Config config = load(minimal +
                               "  - &a {path: /a, upstream: accounts, deadline: 1s}\n"
                               "  - &b {path: /b, upstream: accounts, deadline: 2s, class: bulk}\n"
                               "  - {path: /c, <<: [*a, *b]}\n"
                               "  - {<<: *b, path: /d}\n");
    EXPECT_EQ(config.routes.at(3).path, "/c");
    EXPECT_EQ(config.routes[3].policy.deadline, 1s);
    EXPECT_EQ(config.routes[3].policy.priority, Priority::bulk);
    EXPECT_EQ(config.routes.at(4).path, "/d");
}

TEST(File, AnyDamageGivesAConfigurationOrAReport) {
    const std::string sound = on_upstream("breaker: &b {window: 10, on: [5xx]}") +
                              "    breaker: {<<: *b}\n    name: \"${NOT_SET:-a}\"\n    rate_limit: [5/10s]\n"
                              "    fallback:\n      static:\n        body: |\n          text\n";
    ASSERT_EQ(faults_of(sound), "");
    constexpr std::string_view signs = " \t\n:-,[]{}\"'#&*!|>%$\\/?.09a\xff";
    Random random(1);
    for (int round = 0; round < 1500; ++round) {
        std::string text = sound;
        for (int edit = 0; edit <= round % 3; ++edit) {
            const std::size_t at = random.next() % text.size();
            const std::size_t removed = random.next() % 3;
            text.replace(at, removed, 1, signs[random.next() % signs.size()]);
        }
        std::istringstream report(faults_of(text));
        for (std::string line; std::getline(report, line);) {
            ASSERT_TRUE(is_digit(line.at(0))) << line << "\nfrom\n" << text;
            ASSERT_LE(std::stol(line), std::ranges::count(text, '\n') + 2) << line << "\nfrom\n" << text;
        }
    }
}

TEST(Substitution, FillsInValues) {
    setenv("STOPBANK_TEST_SET", "a: [b, ${c}] # d", 1);
    setenv("STOPBANK_TEST_EMPTY", "", 1);
    write("secret", "line 1\nline 2\r\n");
    EXPECT_EQ(body_of(with_body("<${STOPBANK_TEST_SET}>")), "<a: [b, ${c}] # d>");
    EXPECT_EQ(body_of(with_body("${STOPBANK_TEST_SET:-x}")), "a: [b, ${c}] # d");
    EXPECT_EQ(body_of(with_body("${STOPBANK_TEST_EMPTY}${STOPBANK_TEST_EMPTY:-x}${NOT_SET:-y:z}")), "xy:z");
    EXPECT_EQ(body_of(with_body("${file:secret}")), "line 1\nline 2");
    EXPECT_EQ(body_of(with_body("$${NOT_SET} costs $5 or $$")), "${NOT_SET} costs $5 or $$");
    EXPECT_EQ(load(on_route("deadline: ${NOT_SET:-2}s")).routes.at(0).policy.deadline, 2s);
}

TEST(Substitution, SaysWhatIsMissing) {
    EXPECT_TRUE(faults_of(with_body("${NOT_SET}")).contains("variable NOT_SET, which is not set"));
    EXPECT_TRUE(
        faults_of(with_body("${file:absent}")).contains("\"absent\", which cannot be read: no such file"));
    for (const std::string text : {"${", "${}", "${A B}", "${A:b}", "${A:-${B}}", "${A:-{}}", "${file:}"}) {
        EXPECT_TRUE(faults_of(with_body(text)).contains("malformed")) << text;
    }
}

TEST(Substitution, NoErrorShowsASecret) {
    setenv("STOPBANK_TEST_SECRET", "hunter2 \x01?", 1);
    setenv("STOPBANK_TEST_WORD", "hunter2", 1);
    for (const std::string& file : {
             on_route("deadline: ${STOPBANK_TEST_SECRET}"),
             on_route("host: ${STOPBANK_TEST_SECRET}"),
             on_route("budgets: ${STOPBANK_TEST_WORD}"),
             on_route("class: ${STOPBANK_TEST_WORD}"),
             on_route(R"(request_headers: {set: {Authorization: "hunter2\n!"}})"),
             on_route("request_headers: {set: {Authorization:hunter2}}"),
             on_route("request_headers: {remove: \"Authorization: hunter2\"}"),
             with_source("endpoints: [\"https://me:hunter2@a.test\"]"),
             minimal + "store: mysql://db?password=hunter2",
             minimal + "admin: {address: :1, token:hunter2}",
             minimal + "admin: {address: :1, token: \"hunter2${\"}",
         }) {
        const std::string report = faults_of(file);
        EXPECT_FALSE(report.empty() || report.contains("hunter2")) << report << "\nfrom\n" << file;
    }
}

TEST(Scalars, Durations) {
    const std::vector<std::pair<std::string, Duration>> cases{
        {"1s", 1s},       {"1.5s", 1500ms},     {"250 ms", 250ms}, {"2m", 2min},
        {"1h30m", 90min}, {"1h 30 min", 90min}, {".5S", 500ms},    {"100\u00b5s", 100us},
        {"0", 0s},        {"2 days", 48h},      {"1\u00a0s", 1s},  {"366d", longest_duration}};
    for (const auto& [text, expected] : cases) EXPECT_EQ(parse::duration(text), expected) << text;
    expect_refused(parse::duration, "ambiguous", {"5", "0.5", "1h30", "1h0", "1,5s", "1,000ms"});
    expect_refused(parse::duration, "not a duration",
                   {"", "s", "1x", "1s1s", "1s1m", "1.2.3s", "inf", "1 ms s"});
    expect_refused(parse::duration, "negative", {"-1s"});
    expect_refused(parse::duration, "too long",
                   {"367d", "9223372036854775808ns", std::string(300, '9') + "d"});
    expect_refused(parse::timeout, "at least 1ms", {"0", "0s", "999us"});
}

TEST(Scalars, DecimalDurationsAreExact) {
    Random random(1);
    for (int round = 0; round < 2000; ++round) {
        const std::chrono::milliseconds expected(random.next() % 86'400'000);
        const std::string thousandths = std::to_string(1000 + expected.count() % 1000).substr(1);
        const std::string text = std::to_string(expected.count() / 1000) + "." + thousandths + "s";
        ASSERT_EQ(parse::duration(text), expected) << text;
    }
}

TEST(Scalars, Sizes) {
    const std::vector<std::pair<std::string, std::uint64_t>> cases{
        {"512B", 512}, {"2KB", 2000}, {"2 kib", 2048}, {"64MiB", 64U << 20U}, {"1.5Gi", 3U << 29U}, {"0", 0}};
    for (const auto& [text, expected] : cases) EXPECT_EQ(parse::Size{}(text), expected) << text;
    expect_refused(parse::Size{}, "ambiguous", {"1024", "64M", "8k"});
    expect_refused(parse::Size{}, "not a size", {"MiB", "1 parsec"});
    expect_refused(parse::Size{}, "0B to 1024TiB", {"1025TiB", "18446744073709551616B"});
}

TEST(Scalars, Rates) {
    const std::vector<std::tuple<std::string, double, Duration>> cases{
        {"100/s", 100, 1s}, {"600 / min", 600, 1min}, {"5/10s", 5, 10s},
        {"10r/s", 10, 1s},  {"0.5/s", 0.5, 1s},       {"9 per day", 9, 24h}};
    for (const auto& [text, count, period] : cases) {
        EXPECT_EQ(parse::rate(text).count, count) << text;
        EXPECT_EQ(parse::rate(text).period, period) << text;
    }
    expect_refused(parse::rate, "ambiguous", {"100"});
    expect_refused(parse::rate, "not a rate", {"/s", "5/", "5/10", "5/0s", "5s"});
    expect_refused(parse::rate, "out of range", {"0/s", "9999999999/s", "2000000/ms"});
}

TEST(Scalars, NumbersAndPercentages) {
    EXPECT_DOUBLE_EQ((parse::Percentage{0, 100}("12.5 %")), 0.125);
    expect_refused(parse::Percentage{0, 100}, "ambiguous", {"0.5", "50"});
    expect_refused(parse::Percentage{0, 100}, "0% to 100%", {"101%"});
    EXPECT_EQ(parse::count("10_000"), 10'000U);
    expect_refused(parse::count, "not a whole number", {"1.5", "1.000", "0x10", "ten", "1 000"});
    expect_refused(parse::count, "out of range", {"0", "4294967297"});
}

}  // namespace
}  // namespace stopbank::config
