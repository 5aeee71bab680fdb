#pragma once

// The questions that `stopbank plan` answers.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "forecast/words.hpp"

namespace stopbank::forecast {

struct Calculation {
    struct Option {
        const char* name;
        const char* type;
        const char* help;
        bool required = true;
    };
    // As typed, by the option's name.
    using Inputs = std::map<std::string, std::optional<std::string>>;
    struct Answer {
        std::string working;
        Json json;
    };

    const char* name;
    const char* help;
    std::vector<Option> options;
    // Throws config::Invalid, naming the option.
    Answer (*answer)(const Inputs& inputs);
};

std::span<const Calculation> calculations();

// A rate that may be zero. Throws config::BadValue.
double per_second(std::string_view written);

}  // namespace stopbank::forecast
