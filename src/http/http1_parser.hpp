#pragma once

// Reads HTTP/1 messages with the strictness that an intermediary needs: whatever two recipients could frame
// differently is a fault. It does no I/O, and its result does not depend on how the input is split.

#include <cstddef>
#include <optional>
#include <string_view>

#include "http/stream.hpp"
#include "stopbank/time.hpp"

namespace stopbank::http {

// What a message says of its connection.
struct Persistence {
    bool http10 = false;
    bool keep_alive = false;
    std::optional<Duration> idle_limit;  // from Keep-Alive
};

enum class Role : std::uint8_t { request, response };

template <Role role>
class Http1Parser {
public:
    struct Result {
        std::size_t used = 0;  // zero, without a fault, when more input is needed
        bool head = false;     // the head is in `out`
        bool end = false;      // the message is over; after a chunked body, `out` holds the trailers
        std::string_view body;
        const Fault* fault = nullptr;
    };

    // The response that is to come answers a HEAD request.
    void expect_no_body(bool bodiless) { bodiless_ = bodiless; }

    // Reads the next part. Input that is not used must be passed again. Views point into `input`.
    Result parse(std::string_view input, std::size_t max_head_bytes, Head& out);

    // How much of a body of stated length may pass unseen, and be reported to `skip`. Its last part may not,
    // so that every message ends in `parse`.
    [[nodiscard]] std::uint64_t skippable() const {
        constexpr std::uint64_t last_part = 16U << 10U;
        return next_ == Next::body && left_ > last_part ? left_ - last_part : 0;
    }
    void skip(std::size_t count) { left_ -= count; }

    [[nodiscard]] bool ends_at_close() const { return next_ == Next::all_until_close; }
    [[nodiscard]] const Persistence& persistence() const { return persistence_; }

private:
    enum class Next : std::uint8_t { head, body, all_until_close, chunk_size, chunk, chunk_end, trailers };

    // What is known of a block of lines whose end has yet to come.
    struct PartialBlock {
        std::uint32_t searched = 0;  // this many bytes hold neither its end nor a fault
        std::uint32_t sound = 0;     // this many are whole lines
        std::uint32_t fields = 0;    // among those lines

        void add_lines(std::size_t up_to, const Fields& found) {
            sound = static_cast<std::uint32_t>(up_to);
            fields += static_cast<std::uint32_t>(found.size());
        }
    };

    template <class Read>
    Result parse_block(std::string_view input, std::size_t most, const Fault& too_large, Fields& fields,
                       Read read);
    bool decides_block(std::string_view input, Fields& scratch);
    Result parse_head(std::string_view input, std::size_t max_head_bytes, Head& out);
    Result parse_bytes(std::string_view input, Head& out);
    Result parse_chunk_line(std::string_view input);

    Next next_ = Next::head;
    bool bodiless_ = false;
    PartialBlock partial_;
    std::uint64_t left_ = 0;  // of the body or the chunk
    Persistence persistence_;
};

}  // namespace stopbank::http
