#include "control/memory_allowance.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>

namespace stopbank::control {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kibibyte = 1024;

// The sum of the numbers that follow these names, in a file with a name and a number on each line.
std::int64_t sum_in(const fs::path& file, std::initializer_list<std::string_view> names) {
    std::ifstream lines(file);
    std::int64_t sum = 0;
    for (std::string name, rest; lines >> name && std::getline(lines, rest);) {
        if (std::ranges::contains(names, name)) sum += std::strtoll(rest.c_str(), nullptr, 10);
    }
    return sum;
}

// The file may be absent, or say "max".
std::int64_t limit_in(const fs::path& file) {
    std::int64_t limit = 0;
    return std::ifstream(file) >> limit ? limit : no_limit;
}

std::int64_t resource_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    return static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, no_limit));
}

void tighten(MemoryAllowance::Reading& reading, std::int64_t bytes, std::string_view source) {
    if (bytes < reading.bytes) reading = {bytes, source};
}

}  // namespace

MemoryAllowance::MemoryAllowance(const fs::path& root)
    : status_(root / "proc/self/status"), physical_(kibibyte * sum_in(root / "proc/meminfo", {"MemTotal:"})) {
    if (physical_ == 0) physical_ = no_limit;
    // Resource limits count what is mapped, and a thread's own arena never gives that back.
    if (std::min(resource_limit(RLIMIT_AS), resource_limit(RLIMIT_DATA)) != no_limit) mallopt(M_ARENA_MAX, 1);

    // A container may see its own group as the top one, so the folders on the way there need not exist.
    std::ifstream memberships(root / "proc/self/cgroup");
    for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                                std::getline(memberships, controllers, ':') &&
                                                std::getline(memberships, path);) {
        if (!controllers.empty() && controllers != "memory") continue;
        Group group{root / "sys/fs/cgroup" / controllers, controllers.empty()};
        for (const fs::path& part : fs::path(path)) {
            group.folder /= part.relative_path();
            if (limit_of(group) < physical_) groups_.push_back(group);
        }
    }
}

// Past memory.high, the kernel slows the group to a crawl.
std::int64_t MemoryAllowance::limit_of(const Group& group) {
    if (!group.unified) return limit_in(group.folder / "memory.limit_in_bytes");
    return std::min(limit_in(group.folder / "memory.max"), limit_in(group.folder / "memory.high"));
}

void MemoryAllowance::settle(std::int64_t heap) {
    const auto besides_heap = [&](std::string_view name) {
        return std::max<std::int64_t>(kibibyte * sum_in(status_, {name}) - heap, 0);
    };
    resident_besides_ = besides_heap("VmRSS:");
    fixed_ = {physical_ - resident_besides_, "the machine's memory"};
    tighten(fixed_, resource_limit(RLIMIT_AS) - besides_heap("VmSize:"), "RLIMIT_AS");
    tighten(fixed_, resource_limit(RLIMIT_DATA) - besides_heap("VmData:"), "RLIMIT_DATA");
}

// The kernel takes back cached files by itself, so they are not counted.
MemoryAllowance::Reading MemoryAllowance::read() const {
    Reading reading = fixed_;
    for (const Group& group : groups_) {
        const fs::path figures = group.folder / "memory.stat";
        const std::int64_t held = group.unified
                                      ? sum_in(figures, {"anon", "shmem", "sock", "slab_unreclaimable",
                                                         "kernel_stack", "pagetables"})
                                      : sum_in(figures, {"total_rss", "total_shmem"});
        const std::int64_t by_others = std::max<std::int64_t>(held - anonymous(), 0);
        tighten(reading, limit_of(group) - by_others - resident_besides_, "the control group's limit");
    }
    return reading;
}

std::int64_t MemoryAllowance::anonymous() const {
    return kibibyte * sum_in(status_, {"RssAnon:"});
}

}  // namespace stopbank::control
