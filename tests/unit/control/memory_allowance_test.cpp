#include "control/memory_allowance.hpp"

#include <unistd.h>

#include <fstream>
#include <string>

#include <gtest/gtest.h>

namespace stopbank::control {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

// A machine of 1 GiB. The process has 10 MiB resident, of which 4 are anonymous and 2 are its heap.
class Allowance : public testing::Test {
protected:
    void SetUp() override {
        write("proc/meminfo", "MemTotal:        1048576 kB\nMemFree: 1 kB\n");
        write("proc/self/status", "Name:\tstopbank\nVmRSS:\t   10240 kB\nRssAnon:\t    4096 kB\n");
    }
    void TearDown() override { std::filesystem::remove_all(root_); }

    void write(const std::string& file, const std::string& text) const {
        std::filesystem::create_directories((root_ / file).parent_path());
        std::ofstream(root_ / file) << text;
    }
    [[nodiscard]] MemoryAllowance settled() const {
        MemoryAllowance allowance(root_);
        allowance.settle(2 * mebibyte);
        return allowance;
    }
    static std::string size(std::int64_t mebibytes) { return std::to_string(mebibytes * mebibyte) + "\n"; }

private:
    std::filesystem::path root_ = testing::TempDir() + "allowance" + std::to_string(getpid());
};

TEST_F(Allowance, IsTheMachinesWithoutALimit) {
    write("proc/self/cgroup", "4:memory:/\n0::/\n");
    write("sys/fs/cgroup/memory.max", "max\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    EXPECT_EQ(settled().read().bytes, 1016 * mebibyte);
}

TEST_F(Allowance, IsWhatTheTightestGroupAboveLeaves) {
    write("proc/self/cgroup", "0::/pod/gateway\n");
    write("sys/fs/cgroup/pod/gateway/memory.max", size(200));
    write("sys/fs/cgroup/pod/gateway/memory.stat",
          "anon " + size(4) + "file " + size(150) + "sock " + size(20));
    write("sys/fs/cgroup/pod/memory.high", size(500));
    const MemoryAllowance allowance = settled();
    EXPECT_EQ(allowance.read().bytes, 172 * mebibyte);
    write("sys/fs/cgroup/pod/memory.stat", "anon " + size(404));
    EXPECT_EQ(allowance.read().bytes, 92 * mebibyte);
    write("sys/fs/cgroup/pod/gateway/memory.max", size(100));
    EXPECT_EQ(allowance.read().bytes, 72 * mebibyte);
}

TEST_F(Allowance, FindsAContainersOwnGroupAtTheTopOfVersion1) {
    write("proc/self/cgroup", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", size(128));
    write("sys/fs/cgroup/memory/memory.stat", "total_cache " + size(90) + "total_rss " + size(14));
    EXPECT_EQ(settled().read().bytes, 110 * mebibyte);
}

}  // namespace
}  // namespace stopbank::control
