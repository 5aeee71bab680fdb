#pragma once

// The commands that say what will happen, and serve nothing.

#include <cstdint>
#include <optional>
#include <string>

#include "forecast/calculations.hpp"

namespace stopbank::cli {

int check(const std::string& file);

void calculate(const forecast::Calculation& calculation, const forecast::Calculation::Inputs& inputs,
               bool json);

struct SimulateArguments {
    std::string file;
    std::string scenario;
    std::optional<std::string> report;
    std::uint32_t seed = 1;
    bool json = false;
};

// Its status is 1 when an objective is missed.
int simulate(const SimulateArguments& arguments);

}  // namespace stopbank::cli
