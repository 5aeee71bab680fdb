#pragma once

// Charts over a scenario's time, as inline SVG. The page's style sheet gives them their colours.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "forecast/study.hpp"

namespace stopbank::forecast {

struct Series {
    std::string_view name;
    std::string_view style;                     // CSS classes
    std::vector<std::optional<double>> values;  // one a step; a line breaks where one is absent
};

struct Chart {
    std::vector<Series> areas;  // stacked
    std::vector<Series> lines;
    bool in_seconds = false;

    [[nodiscard]] double highest() const;
};

// The scale reaches at least `highest`, so that two charts can share one. Incidents are marked.
std::string draw(const Chart& chart, double highest, const Study& study, std::string_view label);
std::string legend(const Chart& chart);

// Safe in an element and in a quoted attribute.
std::string escaped(std::string_view text);

}  // namespace stopbank::forecast
