// A configuration names files, variables and hosts. So that no generated one can reach any of them, the
// process makes its work folder its root and empties its environment before it reads any input. The linker
// sends calls that would use the network here.

#include <sanitizer/common_interface_defs.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "fuzzing.hpp"

using stopbank::fuzzing::require;

extern "C" {

int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
    // This starts the symbolizer while its program can still be found.
    std::array<char, 256> name{};
    __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", name.data(), name.size());

    std::filesystem::create_directories(STOPBANK_FUZZ_ROOT "/tmp");
    require(geteuid() == 0 || unshare(CLONE_NEWUSER) == 0, "the fuzzer may change its root");
    require(chroot(STOPBANK_FUZZ_ROOT) == 0 && chdir("/") == 0 && clearenv() == 0, "the fuzzer is confined");
    return 0;
}

// The search for leaks needs /proc.
int __lsan_is_turned_off() {
    return 1;
}

void __wrap_socket() {
    require(false, "reading a file opens no socket");
}

void __wrap_getaddrinfo() {
    require(false, "reading a file resolves no name");
}
}
