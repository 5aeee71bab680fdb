#pragma once

#include <string>
#include <vector>

namespace stopbank::cli {

using Row = std::vector<std::string>;

// Prints the rows in aligned columns. Control characters in them cannot reach the terminal.
void print_table(const std::vector<Row>& rows);

}  // namespace stopbank::cli
