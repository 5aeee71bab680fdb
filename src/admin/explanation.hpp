#pragma once

#include <string>

#include "admin/controls.hpp"
#include "admin/recent.hpp"

namespace stopbank::admin {

// "Why are we refusing right now?", answered in one sentence. It may hold a tenant's name.
std::string explain(const View& view, const Recent& recent, std::span<const Source> sources);

}  // namespace stopbank::admin
