#pragma once

// The grammar of HTTP/1's lines. Each reader takes its part off the front of `input`. It returns false if it
// cannot: with `fault` set if the bytes are wrong, and otherwise because more are needed.

#include <cstdint>
#include <string_view>

#include "http/stream.hpp"

namespace stopbank::http {

class Http1Reader {
public:
    static constexpr std::size_t max_fields = 1000;

    explicit Http1Reader(std::string_view bytes) : input(bytes) {}
    bool line(std::string_view& text);
    bool request_line(Head& head, bool& http10);
    bool status_line(Head& head, bool& http10);
    // Up to and with the empty line.
    bool fields(Fields& fields);
    bool chunk_size(std::uint64_t& size);
    bool chunk_end();

    std::string_view input;
    const Fault* fault = nullptr;

private:
    bool refuse(const Fault& found) {
        fault = &found;
        return false;
    }
};

}  // namespace stopbank::http
