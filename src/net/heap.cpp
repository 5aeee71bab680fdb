#include "net/heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <utility>

namespace stopbank::net::heap {
namespace {

// More than a steady transfer takes and gives back, so that it never touches the shared count.
constexpr std::int64_t step = std::int64_t{512} << 10U;

constinit std::atomic<std::int64_t> total = 0;
constinit std::atomic<std::int64_t> alarm_mark = std::numeric_limits<std::int64_t>::max();
constinit thread_local std::int64_t unreported = 0;

void add(std::int64_t change) {
    unreported += change;
    if (std::abs(unreported) < step) return;
    const std::int64_t reported = std::exchange(unreported, 0);
    if ((total += reported) > alarm_mark && reported > 0) alarmed = true;
}

std::int64_t size_of(void* block) {
    return static_cast<std::int64_t>(malloc_usable_size(block));
}

void* counted(void* block) {
    add(size_of(block));
    return block;
}

}  // namespace

void* allocate(std::size_t size) {
    return counted(std::malloc(size));
}

void* allocate_zeroed(std::size_t count, std::size_t size) {
    return counted(std::calloc(count, size));
}

void* reallocate(void* block, std::size_t size) {
    const std::int64_t before = size_of(block);
    void* moved = std::realloc(block, size);
    if (moved != nullptr || size == 0) add(size_of(moved) - before);
    return moved;
}

void release(void* block) {
    add(-size_of(block));
    std::free(block);
}

std::int64_t bytes() {
    return total.load(std::memory_order_relaxed);
}

bool has_room(std::size_t more) {
    return std::cmp_less(more, alarm_mark - std::max<std::int64_t>(bytes(), 0));
}

void alarm_above(std::int64_t bytes) {
    alarm_mark = bytes;
}

}  // namespace stopbank::net::heap
