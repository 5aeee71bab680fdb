#include "http/http1_parser.hpp"

#include "http/head_rules.hpp"
#include "http/http1_syntax.hpp"
#include "http/text.hpp"

namespace stopbank::http {
namespace {

constexpr std::size_t max_chunk_line_bytes = 4096;

constexpr Fault framing_too_large{.text = "a chunk's header or the trailers are larger than the limit"};

}  // namespace

template <Role role>
auto Http1Parser<role>::parse(std::string_view input, std::size_t max_head_bytes, Head& out) -> Result {
    switch (next_) {
        case Next::head: return parse_head(input, max_head_bytes, out);
        case Next::all_until_close: return {.used = input.size(), .body = input};
        case Next::body:
        case Next::chunk: return parse_bytes(input, out);
        case Next::chunk_size:
        case Next::chunk_end: return parse_chunk_line(input);
        case Next::trailers: break;
    }
    const Result result =
        parse_block(input, max_head_bytes, framing_too_large, out.fields, [&](Http1Reader& reader) {
            out.fields.clear();
            return reader.fields(out.fields);
        });
    if (result.used == 0) return result;
    settle_trailers(out.fields);
    next_ = Next::head;
    return {.used = result.used, .end = true};
}

// A block of lines is read in one piece, so that its views need no copy. It nearly always arrives that way;
// when it does not, it is read again only once its end or a fault has come.
template <Role role>
template <class Read>
auto Http1Parser<role>::parse_block(std::string_view input, std::size_t most, const Fault& too_large,
                                    Fields& fields, Read read) -> Result {
    input = input.substr(0, most);
    if (partial_.searched == 0 || decides_block(input, fields)) {
        Http1Reader reader{input};
        const bool whole = read(reader);
        const std::size_t used = input.size() - reader.input.size();
        partial_ = {};
        if (whole) return {.used = used};
        if (reader.fault != nullptr) return {.fault = reader.fault};
        partial_.add_lines(used, fields);
    }
    // The last byte may be the first half of a line's end.
    partial_.searched = static_cast<std::uint32_t>(std::max<std::size_t>(input.size(), 1) - 1);
    return {.fault = input.size() == most ? &too_large : nullptr};
}

// Looks only at what is new, so that a head which comes a byte at a time costs no more than its length.
template <Role role>
bool Http1Parser<role>::decides_block(std::string_view input, Fields& scratch) {
    Http1Reader news{input.substr(partial_.searched)};
    if (std::string_view text; !news.line(text)) return news.fault != nullptr;
    if (partial_.sound == 0) return true;
    Http1Reader reader{input.substr(partial_.sound)};
    scratch.clear();
    if (reader.fields(scratch) || reader.fault != nullptr) return true;
    partial_.add_lines(input.size() - reader.input.size(), scratch);
    return partial_.fields > Http1Reader::max_fields;
}

template <Role role>
auto Http1Parser<role>::parse_head(std::string_view input, std::size_t max_head_bytes, Head& out) -> Result {
    constexpr bool request = role == Role::request;
    // Some clients end a body with a line break that its length leaves out.
    if (request && input.starts_with("\r\n")) return {.used = 2};
    bool http10 = false;
    Result result = parse_block(input, max_head_bytes, head_too_large, out.fields, [&](Http1Reader& reader) {
        out.clear();
        return (request ? reader.request_line(out, http10) : reader.status_line(out, http10)) &&
               reader.fields(out.fields);
    });
    if (result.used == 0) return result;

    const bool chunked = out.fields.has(Token::transfer_encoding);
    persistence_ = {.http10 = http10};
    result.fault = request ? settle_request(out, persistence_) : settle_response(out, persistence_);
    left_ = out.content_length.value_or(0);
    if (!request && (bodiless_ || out.status < 200 || out.status == 204 || out.status == 304)) {
        next_ = Next::head;
    } else if (chunked || left_ > 0) {
        next_ = chunked ? Next::chunk_size : Next::body;
    } else if (!request && !out.content_length) {
        next_ = Next::all_until_close;
    }
    result.head = true;
    result.end = next_ == Next::head;
    out.has_body = !result.end;
    return result;
}

template <Role role>
auto Http1Parser<role>::parse_bytes(std::string_view input, Head& out) -> Result {
    const std::string_view body = input.substr(0, left_);
    left_ -= body.size();
    if (left_ == 0) next_ = next_ == Next::chunk ? Next::chunk_end : Next::head;
    out.fields.clear();
    return {.used = body.size(), .end = next_ == Next::head, .body = body};
}

template <Role role>
auto Http1Parser<role>::parse_chunk_line(std::string_view input) -> Result {
    input = input.substr(0, max_chunk_line_bytes);
    Http1Reader reader{input};
    if (!(next_ == Next::chunk_end ? reader.chunk_end() : reader.chunk_size(left_))) {
        return {.fault = reader.fault == nullptr && input.size() == max_chunk_line_bytes ? &framing_too_large
                                                                                         : reader.fault};
    }
    next_ = next_ == Next::chunk_end ? Next::chunk_size : left_ > 0 ? Next::chunk : Next::trailers;
    return {.used = input.size() - reader.input.size()};
}

template class Http1Parser<Role::request>;
template class Http1Parser<Role::response>;

}  // namespace stopbank::http
