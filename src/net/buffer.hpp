#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

namespace stopbank::net {

// A queue of bytes that holds memory only while it holds bytes, so an idle connection costs next to nothing.
// Emptied blocks go to a small stack of the thread's, which keeps the next one warm in the cache.
class Buffer {
public:
    Buffer() = default;
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { clear(); }

    [[nodiscard]] bool empty() const { return begin_ == end_; }
    [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - begin_); }
    [[nodiscard]] std::size_t capacity() const { return static_cast<std::size_t>(limit_ - block_); }
    [[nodiscard]] std::string_view view() const { return {begin_, size()}; }

    // Room for `count` more bytes; `commit` is told where the writing ended.
    [[nodiscard]] char* prepare(std::size_t count) {
        if (static_cast<std::size_t>(limit_ - end_) < count) grow(count);
        return end_;
    }
    void commit(char* end) { end_ = end; }

    void append(std::string_view bytes) {
        if (bytes.empty()) return;
        std::memcpy(prepare(bytes.size()), bytes.data(), bytes.size());
        end_ += bytes.size();
    }

    void consume(std::size_t count) {
        begin_ += count;
        if (empty()) clear();
    }

    void clear() {
        if (block_ != nullptr) release();
    }

private:
    void grow(std::size_t count);
    void release();

    char* block_ = nullptr;
    char* begin_ = nullptr;
    char* end_ = nullptr;
    char* limit_ = nullptr;
};

}  // namespace stopbank::net
