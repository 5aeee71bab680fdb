#pragma once

// Reads HTTP/1 messages with Beast's parser, and adds the strictness that an intermediary needs: whatever
// two recipients could frame differently is a fault. It does no I/O, and its result does not depend on
// how the input is split.

#include <array>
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

    Http1Parser();
    Http1Parser(const Http1Parser&) = delete;
    Http1Parser& operator=(const Http1Parser&) = delete;
    ~Http1Parser();

    // The response that is to come answers a HEAD request.
    void expect_no_body(bool bodiless) { bodiless_ = bodiless; }

    // Reads the next part. Input that is not used must be passed again. Views point into `input`.
    Result parse(std::string_view input, std::size_t max_head_bytes, Head& out);

    [[nodiscard]] bool in_body() const { return in_body_; }
    [[nodiscard]] bool ends_at_close() const;
    [[nodiscard]] const Persistence& persistence() const { return persistence_; }

private:
    class Beast;
    Result parse_head(std::string_view input, std::size_t max_head_bytes, Head& out);
    Result parse_body(std::string_view input, std::size_t max_head_bytes, Head& out);
    [[nodiscard]] Beast& beast() const;

    std::size_t searched_ = 0;  // how much of an incomplete head is known not to hold its end
    bool in_body_ = false;
    bool bodiless_ = false;
    Persistence persistence_;
    // Room for the Beast parser, whose header is too heavy to spread and which must be rebuilt for each
    // message.
    alignas(std::max_align_t) mutable std::array<std::byte, 160> beast_{};
};

}  // namespace stopbank::http
