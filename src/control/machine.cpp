#include "control/machine.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>

#include "net/descriptor.hpp"

namespace stopbank::control {
namespace {

// Once there are threads, each doubling of the kernel's table stops a worker for some tens of milliseconds,
// just when connections are pouring in. Using a high number makes it grow now, at 8 bytes a descriptor.
void grow_descriptor_table(std::uint64_t allowed) {
    constexpr std::uint64_t most = 1U << 17U;
    const net::Descriptor any(eventfd(0, EFD_CLOEXEC));
    const net::Descriptor high(fcntl(any.get(), F_DUPFD_CLOEXEC, std::min(allowed, most) - 1));
}

}  // namespace

std::size_t usable_cores() {
    cpu_set_t allowed{};
    net::checked(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
    auto cores = static_cast<std::size_t>(CPU_COUNT(&allowed));
    std::size_t quota = 0;
    std::size_t period = 0;
    if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
        cores = std::min(cores, (quota + period - 1) / period);
    return cores;
}

std::uint64_t raise_descriptor_limit() {
    rlimit limit{};
    net::checked(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    const std::uint64_t allowed = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    grow_descriptor_table(allowed);
    return allowed;
}

}  // namespace stopbank::control
