#pragma once

#include "http/message.hpp"

namespace stopbank::fuzzing {

void check_routing(const http::Head& request);

}  // namespace stopbank::fuzzing
