// Sends the program's allocations, and OpenSSL's, through the counting allocator. Over-aligned objects are
// few and long-lived, and are left to the standard library.

#include <openssl/crypto.h>

#include <new>

#include "net/heap.hpp"

namespace heap = stopbank::net::heap;

namespace {

// OpenSSL takes another allocator only before its first allocation.
[[gnu::constructor]] void count_openssl() {
    CRYPTO_set_mem_functions(
        [](std::size_t size, const char*, int) { return heap::allocate(size); },
        [](void* block, std::size_t size, const char*, int) { return heap::reallocate(block, size); },
        [](void* block, const char*, int) { heap::release(block); });
}

}  // namespace

void* operator new(std::size_t size) {
    if (void* block = heap::allocate(size)) return block;
    throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
    heap::release(block);
}

// The standard library's other forms would call those two, but a sanitizer's do not.
void* operator new[](std::size_t size) {
    return operator new(size);
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return heap::allocate(size);
}

void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return heap::allocate(size);
}

void operator delete[](void* block) noexcept {
    heap::release(block);
}

void operator delete(void* block, std::size_t /*size*/) noexcept {
    heap::release(block);
}

void operator delete[](void* block, std::size_t /*size*/) noexcept {
    heap::release(block);
}
