#pragma once

#include <cstddef>
#include <cstdint>

namespace stopbank::control {

// By the process's affinity and its container's quota.
std::size_t usable_cores();

// Raises the limit on open descriptors as far as it will go, and returns it.
std::uint64_t raise_descriptor_limit();

}  // namespace stopbank::control
