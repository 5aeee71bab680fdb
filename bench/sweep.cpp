// Runs randomly drawn troubles in the simulator, and prints what the default settings serve as a share of
// what an oracle serves. Exits with 1 if the fifth percentile is under 90%.
//
//     sweep [COUNT [FIRST_SEED]]

#include <algorithm>
#include <cstdio>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "net/spelling.hpp"
#include "plan/simulate.hpp"
#include "plan/troubles.hpp"

namespace {

using namespace stopbank;

constexpr double wanted_at_fifth_percentile = 0.9;

struct Result {
    std::uint64_t seed = 0;
    double of_oracle = 0;
    double of_ideal = 0;
};

// Prints a row, and returns its fifth percentile.
double summarise(std::string_view name, std::vector<Result> results) {
    std::ranges::sort(results, {}, &Result::of_oracle);
    const auto count = static_cast<double>(results.size());
    const auto at = [&](double quantile) {
        return results[static_cast<std::size_t>(quantile * count)].of_oracle;
    };
    double of_ideal = 0;
    for (const Result& result : results) of_ideal += result.of_ideal / count;
    fmt::print("{:24}{:6}{:9.1f}{:9.1f}{:9.1f}{:9}{:15.1f}\n", name, results.size(), 100 * at(0.5),
               100 * at(0.05), 100 * at(0), results.front().seed, 100 * of_ideal);
    return at(0.05);
}

}  // namespace

int main(int argc, char** argv) {
    const std::span arguments(argv, argc);
    const auto count = arguments.size() > 1 ? net::integer<std::uint32_t>(arguments[1]) : 480;
    const auto first = arguments.size() > 2 ? net::integer<std::uint32_t>(arguments[2]) : 0;
    if (arguments.size() > 3 || !count || *count == 0 || !first) {
        std::fputs("usage: sweep [COUNT [FIRST_SEED]]\n", stderr);
        return 2;
    }

    std::map<std::string_view, std::vector<Result>> by_kind;
    std::vector<Result> all;
    std::vector<Result> replicated;
    for (std::uint64_t seed = *first; all.size() < *count; ++seed) {
        const plan::Trouble trouble = plan::draw_trouble(seed);
        const double served =
            plan::simulate(trouble.settings, trouble.scenario, {.seed = seed}).share_of_ideal();
        const Result result{seed, served / plan::oracle_share(trouble.settings, trouble.scenario, seed),
                            served};
        all.push_back(result);
        by_kind[trouble.kind].push_back(result);
        if (trouble.scenario.replicas > 1) replicated.push_back(result);
    }

    fmt::print("{:30}{:>27}\n", "", "% of the oracle");
    fmt::print("{:24}{:>6}{:>9}{:>9}{:>9}{:>9}{:>15}\n", "trouble", "runs", "median", "5th", "worst", "seed",
               "% of the ideal");
    for (const auto& [kind, results] : by_kind) summarise(kind, results);
    if (!replicated.empty()) summarise("(several gateways)", replicated);
    return summarise("all", all) >= wanted_at_fifth_percentile ? 0 : 1;
}
