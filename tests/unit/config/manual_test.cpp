// The reference page and the loader agree.

#include <set>

#include <gtest/gtest.h>

#include "config/schema.hpp"
#include "config/text.hpp"
#include "scratch.hpp"

namespace stopbank::config {
namespace {

using Paths = std::set<std::string>;

const std::string& page() {
    static const std::string text = read_file(STOPBANK_SOURCE_DIR "/docs/configuration.md", 1);
    return text;
}

std::vector<std::string_view> in_backticks(std::string_view cell) {
    const auto parts = split(cell, '`');
    std::vector<std::string_view> quoted;
    for (std::size_t i = 1; i < parts.size(); i += 2) quoted.push_back(parts[i]);
    return quoted;
}

// The keys in the first column of the tables whose heading starts so. A heading may name their places.
Paths listed_under(std::string_view heading) {
    Paths paths;
    std::vector<std::string_view> places;
    for (const std::string_view line : split(page(), '\n')) {
        const std::string_view cell = line.starts_with('|') ? trim(split(line, '|')[1]) : "";
        if (cell.empty()) {
            places.clear();
        } else if (cell.starts_with(heading)) {
            places = in_backticks(cell);
            if (places.empty()) places.emplace_back();
        } else {
            for (const std::string_view key : in_backticks(cell)) {
                for (const std::string_view place : places) paths.insert(join_path(place, key));
            }
        }
    }
    return paths;
}

TEST(Manual, ListsExactlyTheKeysThatTheLoaderKnows) {
    Paths listed = listed_under("Top-level key");
    listed.merge(listed_under("Under "));
    for (const auto& [place, keys] : schema().places()) {
        for (const std::string& key : keys) {
            EXPECT_EQ(listed.erase(join_path(place, key)), 1U) << "the page lacks " << join_path(place, key);
        }
    }
    EXPECT_EQ(listed, Paths{}) << "the loader lacks these";
}

TEST(Manual, ItsExamplesLoad) {
    constexpr std::string_view fence = "```yaml\n";
    int examples = 0;
    for (auto at = page().find(fence); at != std::string::npos; at = page().find(fence, at)) {
        at += fence.size();
        EXPECT_EQ(faults_of(page().substr(at, page().find("```", at) - at)), "");
        ++examples;
    }
    EXPECT_GE(examples, 2);
}

}  // namespace
}  // namespace stopbank::config
