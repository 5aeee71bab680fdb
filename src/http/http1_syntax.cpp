#include "http/http1_syntax.hpp"

#include <bit>

#include "http/text.hpp"

namespace stopbank::http {
namespace {

constexpr Fault too_many_fields{Fault::Kind::head_too_large, "the head has more than 1000 fields"};
constexpr Fault bad_line{.text = "a line holds a control character, or does not end in CRLF"};
constexpr Fault bad_start_line{.text = "the first line is not HTTP/1.0 or HTTP/1.1"};
constexpr Fault bad_field{.text = "a field has a malformed name, or is folded over several lines"};
constexpr Fault bad_chunk{.text = "a chunk is malformed"};

constexpr ByteSet token_bytes = letters_digits_and("!#$%&'*+-.^_`|~");

// The length of the token at the front. What follows the text in memory must not be a token's byte.
std::size_t token_length(std::string_view text) {
    const char* next = text.data();
    while (token_bytes[static_cast<unsigned char>(*next)]) ++next;
    return static_cast<std::size_t>(next - text.data());
}

// The place of the first control character other than a tab, or else the size. It looks at 16 bytes at once.
std::size_t first_control(std::string_view text) {
    using Bytes = unsigned char __attribute__((vector_size(16)));
    static_assert(std::endian::native == std::endian::little);
    std::size_t at = 0;
    for (Bytes bytes{}; at + sizeof bytes <= text.size(); at += sizeof bytes) {
        std::memcpy(&bytes, text.data() + at, sizeof bytes);
        const auto [low, high] =
            std::bit_cast<std::array<std::uint64_t, 2>>(((bytes < ' ') & (bytes != '\t')) | (bytes == 0x7f));
        if ((low | high) == 0) continue;
        return at +
               static_cast<std::size_t>(low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
    }
    const auto is_text = [](unsigned char byte) { return byte == '\t' || (byte >= ' ' && byte != 0x7f); };
    while (at < text.size() && is_text(text[at])) ++at;
    return at;
}

bool read_version(std::string_view text, bool& http10) {
    http10 = text == "HTTP/1.0";
    return http10 || text == "HTTP/1.1";
}

}  // namespace

bool Http1Reader::line(std::string_view& text) {
    const std::size_t end = first_control(input);
    if (end == input.size()) return false;
    if (input[end] != '\r') return refuse(bad_line);
    if (end + 1 == input.size()) return false;
    if (input[end + 1] != '\n') return refuse(bad_line);
    text = {input.data(), end};
    input.remove_prefix(end + 2);
    return true;
}

bool Http1Reader::request_line(Head& head, bool& http10) {
    std::string_view text;
    if (!line(text)) return false;
    const std::size_t method_length = token_length(text);
    head.method = take_until(text, ' ');
    head.target = take_until(text, ' ');
    const bool sound = method_length > 0 && method_length == head.method.size() && !head.target.empty() &&
                       !head.target.contains('\t');
    return (sound && read_version(text, http10)) || refuse(bad_start_line);
}

// Some servers leave out the space that precedes an empty reason.
bool Http1Reader::status_line(Head& head, bool& http10) {
    std::string_view text;
    if (!line(text)) return false;
    const std::string_view version = take_until(text, ' ');
    const std::string_view code = take_until(text, ' ');
    const auto status = code.size() == 3 ? whole_number(code) : std::nullopt;
    head.status = static_cast<unsigned>(status.value_or(0));
    head.reason = text;
    return (status && read_version(version, http10)) || refuse(bad_start_line);
}

bool Http1Reader::fields(Fields& fields) {
    for (std::string_view text; line(text);) {
        if (text.empty()) return true;
        const std::size_t colon = token_length(text);
        if (colon == 0 || colon == text.size() || text[colon] != ':') return refuse(bad_field);
        if (fields.size() == max_fields) return refuse(too_many_fields);
        fields.add(text.substr(0, colon), trimmed(text.substr(colon + 1)));
    }
    return false;
}

// Extensions are skipped. Nothing passes them on, since each body is framed anew.
bool Http1Reader::chunk_size(std::uint64_t& size) {
    std::string_view text;
    if (!line(text)) return false;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), size, 16);
    const std::string_view extensions(end, text.end());
    return (error == std::errc{} && (extensions.empty() || trimmed(extensions).starts_with(';'))) ||
           refuse(bad_chunk);
}

bool Http1Reader::chunk_end() {
    constexpr std::string_view line_end = "\r\n";
    if (!line_end.starts_with(input.substr(0, line_end.size()))) return refuse(bad_chunk);
    if (input.size() < line_end.size()) return false;
    input.remove_prefix(line_end.size());
    return true;
}

}  // namespace stopbank::http
