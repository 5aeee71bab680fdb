#include <malloc.h>

#include <cstdlib>
#include <new>
#include <tuple>

#include "rig.hpp"

namespace {

thread_local std::size_t allocations = 0;
thread_local std::ptrdiff_t live_bytes = 0;

}  // namespace

void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
    void* memory = std::malloc(size);
    ++allocations;
    live_bytes += static_cast<std::ptrdiff_t>(malloc_usable_size(memory));
    return memory;
}

void* operator new(std::size_t size) {
    if (void* memory = operator new(size, std::nothrow)) return memory;
    throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
    live_bytes -= static_cast<std::ptrdiff_t>(malloc_usable_size(memory));
    std::free(memory);
}

void operator delete(void* memory, std::size_t) noexcept {
    operator delete(memory);
}

namespace stopbank::test {
namespace {

struct Memory : testing::Test, Rig, Call::Owner {
    void on_call_ready() override {}

    // True if it was relayed. One that has to wait is dropped.
    bool request(std::string_view tenant) {
        now += 1us;
        Call one(lane, *this);
        const bool sent =
            one.begin(policy->route(0), {.tenant = tenant}, now) && one.next(now).kind == Step::Kind::send;
        if (sent) {
            one.on_sent(0);
            one.on_reply(0, {}, now);
            std::ignore = one.take_permit(one.next(now).track);
        }
        lane.run(now);
        return sent;
    }

    Lane lane{1, [] {}};
};

TEST_F(Memory, ARequestThatDoesNotQueueAllocatesNothing) {
    upstream().adaptive = true;
    upstream().max_concurrency = 10;
    route().rate_limits = {{.count = 1e7, .per = RateLimitSettings::Per::tenant}};
    start(3);
    for (int warm_up = 0; warm_up < 1000; ++warm_up) request("anyone");
    const std::size_t before = allocations;
    for (int index = 0; index < 10'000; ++index) ASSERT_TRUE(request("anyone"));
    EXPECT_EQ(allocations, before);
}

TEST_F(Memory, AMillionTenantsCostBoundedMemoryAndDoNotFreeAHeavyUser) {
    upstream().max_concurrency = 1;
    route().rate_limits = {{.count = 3, .period = 1h, .burst = 3, .per = RateLimitSettings::Per::tenant}};
    always(hang);
    start();
    traffic(3, 0s, {.tenant = "heavy"});
    const std::ptrdiff_t before = live_bytes;
    for (int tenant = 0; tenant < 1'000'000; ++tenant) request(std::to_string(tenant));
    EXPECT_GT(live_bytes - before, 1 << 20);
    EXPECT_LT(live_bytes - before, 3 << 20);
    EXPECT_EQ(call({.tenant = "heavy"}).outcome, "rate_limited");
}

}  // namespace
}  // namespace stopbank::test
