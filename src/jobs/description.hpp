#pragma once

// Jobs and keys as JSON. None of it shows a stored request's fields, query or body.

#include <span>
#include <string>

#include "store/jobs.hpp"
#include "store/keys.hpp"

namespace stopbank::jobs {

// Without the states that only the store needs.
store::JobState shown_state(store::JobState state);

// With its result.
std::string describe_for_owner(const store::JobView& job);
std::string describe_for_operator(const store::JobView& job);
std::string describe_for_operator(std::span<const store::JobView> jobs, bool more);
std::string describe_for_operator(std::span<const store::UnknownKey> keys, bool more);

}  // namespace stopbank::jobs
