#pragma once

// The dashboard's files, which the build puts into the binary.

#include <span>
#include <string_view>

namespace stopbank::admin {

struct Asset {
    std::string_view path;
    std::string_view type;
    std::string_view bytes;
};

std::span<const Asset> assets();

}  // namespace stopbank::admin
