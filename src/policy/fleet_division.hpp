#pragma once

// How a fleet's limit would best be divided, were nothing in use. Pure.

#include <span>
#include <vector>

#include "policy/fleet_terms.hpp"

namespace stopbank::policy {

struct Want {
    Amount demand;
    Amount current;
    Duration standing{};  // how long it has had some slots, or else none
};

// One share for each want. Together they never exceed `total`.
//
// Slots: one each where they suffice, then max-min fair up to demand, then as headroom. Where they do not
// suffice, those who want one take turns. A rate goes to those who get a slot, in proportion to demand, so
// that a request has the same chance on every replica.
std::vector<Amount> divide(Amount total, std::span<const Want> wants);

}  // namespace stopbank::policy
