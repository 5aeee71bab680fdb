#pragma once

// The C allocator, with a count of the bytes that are out. The kernel's own figures are too slow to ask for
// while one read can allocate megabytes, and do not fall when memory is freed.
//
// A thread adds to the shared count in steps, so the count is right to within one step for each thread.

#include <cstddef>
#include <cstdint>

namespace stopbank::net::heap {

[[nodiscard]] void* allocate(std::size_t size);
[[nodiscard]] void* allocate_zeroed(std::size_t count, std::size_t size);
[[nodiscard]] void* reallocate(void* block, std::size_t size);
void release(void* block);

[[nodiscard]] std::int64_t bytes();

void alarm_above(std::int64_t bytes);
// Whether so much more would stay below that mark.
[[nodiscard]] bool has_room(std::size_t more);
// In this turn of its loop, the thread has grown the heap by a step past that mark. Its sockets read no more
// until the next, so that the loop's owner can make room first.
inline constinit thread_local bool alarmed = false;

}  // namespace stopbank::net::heap
