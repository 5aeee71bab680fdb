#pragma once

// How large the heap may grow before the kernel ends the process or refuses an allocation: the least that
// the machine, each control group above the process, and its resource limits leave.

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace stopbank::control {

class MemoryAllowance {
public:
    struct Reading {
        std::int64_t bytes = 0;
        std::string_view source;
    };

    // Before other threads start. `root` is where /proc and /sys are.
    explicit MemoryAllowance(const std::filesystem::path& root = "/");

    // Once the threads have started: notes what the process needs besides a heap of this size.
    void settle(std::int64_t heap);
    // A group's limit may change, and other processes and the kernel's socket buffers share it.
    [[nodiscard]] Reading read() const;
    // The process's own pages that no file backs.
    [[nodiscard]] std::int64_t anonymous() const;

private:
    struct Group {
        std::filesystem::path folder;
        bool unified = false;  // of version 2
    };

    [[nodiscard]] static std::int64_t limit_of(const Group& group);

    std::filesystem::path status_;
    std::int64_t physical_ = 0;
    std::vector<Group> groups_;  // those that had a limit at the start
    std::int64_t resident_besides_ = 0;
    Reading fixed_;
};

}  // namespace stopbank::control
