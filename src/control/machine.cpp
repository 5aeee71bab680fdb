#include "control/machine.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>

#include "net/descriptor.hpp"

namespace stopbank::control {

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
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

}  // namespace stopbank::control
