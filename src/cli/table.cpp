#include "cli/table.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

namespace stopbank::cli {

void print_table(const std::vector<Row>& rows) {
    std::vector<std::size_t> widths;
    for (const Row& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (auto [cell, width] : std::views::zip(row, widths)) width = std::max(width, cell.size());
    }
    for (const Row& row : rows) {
        std::string line;
        for (const auto [cell, width] : std::views::zip(row, widths))
            line += fmt::format("{:{}}  ", cell, width);
        std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

}  // namespace stopbank::cli
