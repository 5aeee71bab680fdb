#pragma once

// A forecast as tables, which the terminal and the page both show, and as JSON.

#include <string>
#include <vector>

#include "forecast/forecast.hpp"
#include "forecast/words.hpp"

namespace stopbank::forecast {

struct Table {
    std::string title;
    std::vector<std::vector<std::string>> rows;  // the first has the headings
};

// What was run, and what it is compared with.
std::string preamble(const Forecast& forecast);
// The result in one sentence.
std::string conclusion(const Forecast& forecast);
// None is empty.
std::vector<Table> tables(const Forecast& forecast);

Json as_json(const Forecast& forecast);

}  // namespace stopbank::forecast
