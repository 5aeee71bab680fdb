#include "net/buffer.hpp"

#include <algorithm>
#include <bit>
#include <vector>

namespace stopbank::net {
namespace {

// Holds most heads with their small bodies. Larger blocks are rare enough for the allocator.
constexpr std::size_t block_size = 4096;
constexpr std::size_t max_spares = 512;

class Spares {
public:
    ~Spares() {
        for (const char* block : blocks_) delete[] block;
    }

    char* take() {
        if (blocks_.empty()) return new char[block_size];
        char* block = blocks_.back();
        blocks_.pop_back();
        return block;
    }

    bool keep(char* block) {
        if (blocks_.size() == max_spares) return false;
        blocks_.push_back(block);
        return true;
    }

private:
    std::vector<char*> blocks_;
};

thread_local Spares spares;

}  // namespace

void Buffer::grow(std::size_t count) {
    const std::size_t held = size();
    const std::size_t capacity = std::max(block_size, std::bit_ceil(held + count));
    char* block = capacity == block_size ? spares.take() : new char[capacity];
    std::copy(begin_, end_, block);
    clear();
    block_ = begin_ = block;
    end_ = block + held;
    limit_ = block + capacity;
}

void Buffer::release() {
    if (limit_ != block_ + block_size || !spares.keep(block_)) delete[] block_;
    block_ = begin_ = end_ = limit_ = nullptr;
}

}  // namespace stopbank::net
