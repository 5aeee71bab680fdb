#pragma once

// What the targets share. Each defines `check`, which takes any bytes and aborts if an invariant is broken.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "stopbank/random.hpp"

namespace stopbank::fuzzing {

void check(std::string_view input);

inline void require(bool holds, const char* invariant, std::string_view evidence = {}) {
    if (holds) return;
    std::fprintf(stderr, "Broken invariant: %s\n", invariant);
    if (!evidence.empty()) std::fwrite(evidence.data(), 1, evidence.size(), stderr);
    std::abort();
}

// Cuts the bytes into pieces, always in the same way for the same bytes.
template <class Take>
void in_pieces(std::string_view bytes, std::uint32_t most, Take take) {
    Random random(std::hash<std::string_view>()(bytes));
    while (!bytes.empty()) {
        const std::string_view piece = bytes.substr(0, 1 + random.below(most));
        bytes.remove_prefix(piece.size());
        take(piece);
    }
}

}  // namespace stopbank::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    stopbank::fuzzing::check({data, size});
    return 0;
}
