#pragma once

// Collects what is wrong with one file. A fault that may only be the echo of another names the keys that it
// rests on, and is left out of the report if one of them turns out to be in doubt.

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace stopbank::config {

// Counted from 1.
struct Position {
    std::uint32_t line = 1;
    std::uint32_t column = 1;

    auto operator<=>(const Position&) const = default;
};

struct Fault {
    Position at;
    std::string key;  // empty for a fault of the file as a whole
    std::string message;
    std::vector<std::string> rests_on;
};

class Faults {
public:
    explicit Faults(std::string file) : file_(std::move(file)) {}

    // What is missing at the end of the file is placed on its last line.
    void set_last_line(std::uint32_t line) { last_line_ = line; }
    void add(Fault fault);
    // The key is bad, or seems to have been written under another name or in another place.
    void doubt(std::string key) { doubted_.insert(std::move(key)); }
    // Whether one of the keys is in doubt so far.
    [[nodiscard]] bool doubts(const std::vector<std::string>& keys) const;
    // So many that a search for the likely fix of one more would be wasted.
    [[nodiscard]] bool flooded() const;

    // Throws Invalid.
    void raise_if_any();
    // For a fault after which nothing more can be read.
    [[noreturn]] void stop(Position at, std::string message);

private:
    [[noreturn]] void raise();

    std::string file_;
    std::uint32_t last_line_ = UINT32_MAX;
    std::vector<Fault> faults_;
    std::set<std::string> doubted_;
};

}  // namespace stopbank::config
