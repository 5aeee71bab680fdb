#include "cli/forecast.hpp"

#include <cerrno>
#include <fstream>
#include <system_error>

#include <fmt/core.h>

#include "cli/table.hpp"
#include "config/load.hpp"
#include "config/text.hpp"
#include "forecast/page.hpp"
#include "forecast/summary.hpp"
#include "forecast/warnings.hpp"

namespace stopbank::cli {
namespace {

void write_report(const std::string& path, const std::string& page) {
    std::ofstream out(path, std::ios::binary);
    out << page;
    out.close();
    if (out) return;
    throw config::Invalid(
        fmt::format("--report: cannot write {}: {}", path, std::generic_category().message(errno)));
}

void print_summary(const forecast::Forecast& result) {
    fmt::print("{}\n\n", preamble(result));
    for (forecast::Table& table : tables(result)) {
        for (std::string& heading : table.rows.front()) heading = config::upper(heading);
        print_table(table.rows);
        fmt::print("\n");
    }
    fmt::print("{}\n", conclusion(result));
}

}  // namespace

void calculate(const forecast::Calculation& calculation, const forecast::Calculation::Inputs& inputs,
               bool json) {
    const forecast::Calculation::Answer answer = calculation.answer(inputs);
    fmt::print("{}", json ? answer.json.text() + "\n" : answer.working);
}

int simulate(const SimulateArguments& arguments) {
    for (const std::string& input : {arguments.file, arguments.scenario}) {
        std::error_code absent;
        if (arguments.report && std::filesystem::equivalent(*arguments.report, input, absent)) {
            throw config::Invalid(fmt::format("--report: would overwrite {}; name another file", input));
        }
    }
    const auto result = forecast::make_forecast(arguments.file, arguments.scenario, arguments.seed);
    if (arguments.json) {
        fmt::print("{}\n", as_json(result).text());
    } else {
        print_summary(result);
    }
    if (arguments.report) write_report(*arguments.report, as_page(result));
    return result.objectives_met() ? 0 : 1;
}

int check(const std::string& file) {
    const auto [config, document] = config::load_written(file);
    const auto warnings = forecast::warnings(file, config, forecast::Outline(*document));
    for (const std::string& warning : warnings) fmt::print(stderr, "{}\n", warning);
    const auto counted = [](std::size_t count, std::string_view noun) {
        return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
    };
    fmt::print("{}: ok ({}, {}{})\n", file, counted(config.routes.size(), "route"),
               counted(config.upstreams.size(), "upstream"),
               warnings.empty() ? "" : ", " + counted(warnings.size(), "warning"));
    return 0;
}

}  // namespace stopbank::cli
