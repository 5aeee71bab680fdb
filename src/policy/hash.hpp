#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "stopbank/random.hpp"

namespace stopbank::policy {

// Unlike std::hash, alike under every standard library, so that a seeded run replays. Never 0.
inline std::uint64_t hash_name(std::string_view name) {
    std::uint64_t hash = name.size();
    std::uint64_t word = 0;
    for (; name.size() >= sizeof word; name.remove_prefix(sizeof word)) {
        std::memcpy(&word, name.data(), sizeof word);
        hash = Random(hash ^ word).next();
    }
    word = 0;
    for (const char byte : name) word = word << 8U | static_cast<unsigned char>(byte);
    return Random(hash ^ word << 8U).next() | std::uint64_t{1} << 63U;
}

}  // namespace stopbank::policy
