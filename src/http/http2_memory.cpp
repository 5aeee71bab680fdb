#include "http/http2_memory.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "net/heap.hpp"

namespace stopbank::http {
namespace {

constexpr std::size_t step = 64;
constexpr std::size_t classes = 32;
constexpr std::size_t max_bytes_kept = std::size_t{2} << 20U;

// Blocks from malloc that wait to be used again. One in class N has room for at least N steps.
class FreeBlocks {
public:
    ~FreeBlocks() {
        for (Block*& list : lists_) {
            while (list != nullptr) net::heap::release(std::exchange(list, list->next));
        }
    }

    void* take(std::size_t size) {
        const std::size_t index = std::max<std::size_t>((size + step - 1) / step, 1);
        if (index >= classes || lists_[index] == nullptr)
            return net::heap::allocate(index < classes ? index * step : size);
        bytes_ -= index * step;
        return std::exchange(lists_[index], lists_[index]->next);
    }

    void give_back(void* memory) {
        const std::size_t index = malloc_usable_size(memory) / step;
        if (index == 0 || index >= classes || bytes_ >= max_bytes_kept) return net::heap::release(memory);
        bytes_ += index * step;
        lists_[index] = new (memory) Block{lists_[index]};
    }

private:
    struct Block {
        Block* next = nullptr;
    };

    std::array<Block*, classes> lists_{};
    std::size_t bytes_ = 0;
};

thread_local FreeBlocks free_blocks;

}  // namespace

nghttp2_mem* http2_memory() {
    static nghttp2_mem memory{
        .malloc = [](std::size_t size, void*) { return free_blocks.take(size); },
        .free =
            [](void* block, void*) {
                if (block != nullptr) free_blocks.give_back(block);
            },
        .calloc = [](std::size_t count, std::size_t size,
                     void*) { return net::heap::allocate_zeroed(count, size); },
        .realloc = [](void* block, std::size_t size, void*) { return net::heap::reallocate(block, size); },
    };
    return &memory;
}

}  // namespace stopbank::http
