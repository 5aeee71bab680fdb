#pragma once

// A reply within the stated size may still need more memory than the process has, the more so once parsed.

#include <cstddef>
#include <new>

#include <boost/json/memory_resource.hpp>

#include "discovery/target.hpp"
#include "net/heap.hpp"

namespace stopbank::discovery {

inline constexpr const char* no_room = "the reply needs more memory than the gateway can spare";

// A usual list is followed however short memory is.
inline bool has_room(std::size_t held, std::size_t more) {
    constexpr std::size_t usual_bytes = std::size_t{2} << 20U;
    return held + more <= usual_bytes || net::heap::has_room(more);
}

// For one document. Throws BadReply.
class CheckedMemory final : public boost::json::memory_resource {
private:
    void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
        if (!has_room(taken_, size)) throw BadReply(no_room);
        taken_ += size;
        return operator new(size);
    }
    void do_deallocate(void* block, std::size_t /*size*/, std::size_t /*alignment*/) override {
        operator delete(block);
    }
    [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
        return this == &other;
    }

    std::size_t taken_ = 0;
};

}  // namespace stopbank::discovery
