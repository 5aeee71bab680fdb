#include "cli/table.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace stopbank::cli {

void print_table(const std::vector<Row>& rows) {
    std::vector<std::size_t> widths;
    for (const Row& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], row[column].size());
        }
    }
    for (const Row& row : rows) {
        std::string line;
        for (std::size_t column = 0; column < row.size(); ++column)
            line += fmt::format("{:{}}  ", row[column], widths[column]);
        std::ranges::replace_if(
            line, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
        fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
    }
}

}  // namespace stopbank::cli
