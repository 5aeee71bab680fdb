#include "http/http1_parser.hpp"

#include <memory>
#include <string>

// Some of Beast's assertions can be reached by input that is merely split at an odd place.
#define BOOST_DISABLE_ASSERTS
#include <boost/beast/http/basic_parser.hpp>

#include "http/head_rules.hpp"
#include "http/text.hpp"

namespace stopbank::http {
namespace {

namespace beast = boost::beast::http;
using ErrorCode = boost::beast::error_code;
using BeastText = boost::beast::string_view;

constexpr std::size_t max_fields = 1000;

constexpr Fault too_many_fields{Fault::Kind::head_too_large, "the head has more than 1000 fields"};
constexpr Fault trailers_too_large{.text = "a chunk's header or the trailers are larger than the limit"};
constexpr Fault folded_line{.text = "a field is folded over several lines"};
constexpr Fault bad_start_line{.text = "the first line is not HTTP/1.0 or HTTP/1.1"};
constexpr Fault bad_field{.text = "a field has a malformed name or value, or a line does not end in CRLF"};
constexpr Fault bad_length{.text = "Content-Length is malformed, or the body is framed in two ways"};
constexpr Fault bad_chunk{.text = "a chunk is malformed"};

const Fault* fault_of(const ErrorCode& error) {
    switch (static_cast<beast::error>(error.value())) {
        case beast::error::bad_method:
        case beast::error::bad_target:
        case beast::error::bad_version:
        case beast::error::bad_status:
        case beast::error::bad_reason: return &bad_start_line;
        case beast::error::bad_content_length:
        case beast::error::multiple_content_length:
        case beast::error::bad_transfer_encoding: return &bad_length;
        case beast::error::bad_chunk:
        case beast::error::bad_chunk_extension: return &bad_chunk;
        default: return &bad_field;
    }
}

}  // namespace

template <Role role>
class Http1Parser<role>::Beast final : public beast::basic_parser<role == Role::request> {
public:
    Beast() {
        this->body_limit(boost::none);
        this->header_limit(std::numeric_limits<std::uint32_t>::max());
    }

    // A result that has used nothing and has no fault needs more input.
    Result feed(std::string_view input, Head& out) {
        out_ = &out;
        body_ = {};
        ErrorCode error;
        const std::size_t used = this->put(boost::asio::const_buffer(input.data(), input.size()), error);
        if (fault_ != nullptr) return {.fault = fault_};
        if (!error) return {.used = used, .end = this->is_done(), .body = body_};
        return {.fault = error == beast::error::need_more ? nullptr : fault_of(error)};
    }

    bool http10 = false;

private:
    void on_request_impl(beast::verb /*verb*/, BeastText method, BeastText target, int version,
                         ErrorCode& /*error*/) override {
        out_->method = method;
        out_->target = target;
        http10 = version == 10;
    }

    void on_response_impl(int status, BeastText reason, int version, ErrorCode& /*error*/) override {
        out_->status = static_cast<unsigned>(status);
        out_->reason = reason;
        http10 = version == 10;
    }

    void on_field_impl(beast::field /*known*/, BeastText name, BeastText value, ErrorCode& error) override {
        // Beast unfolds a value into a buffer of its own, or skips the fold if nothing came before it.
        const char* after_blanks = name.end() + 1;
        while (*after_blanks == ' ' || *after_blanks == '\t') ++after_blanks;
        if (value.data() != after_blanks) fault_ = &folded_line;
        if (out_->fields.size() == max_fields) fault_ = &too_many_fields;
        if (fault_ != nullptr) {
            error = beast::error::bad_field;
            return;
        }
        out_->fields.add(name, value);
    }

    std::size_t on_body_impl(BeastText body, ErrorCode& /*error*/) override {
        body_ = body;
        return body.size();
    }

    std::size_t on_chunk_body_impl(std::uint64_t /*left*/, BeastText body, ErrorCode& error) override {
        return on_body_impl(body, error);
    }

    void on_header_impl(ErrorCode& /*error*/) override {}
    void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, ErrorCode& /*error*/) override {}
    void on_chunk_header_impl(std::uint64_t /*size*/, BeastText /*extensions*/,
                              ErrorCode& /*error*/) override {}
    void on_finish_impl(ErrorCode& /*error*/) override {}

    Head* out_ = nullptr;
    std::string_view body_;
    const Fault* fault_ = nullptr;
};

template <Role role>
Http1Parser<role>::Http1Parser() {
    static_assert(sizeof(Beast) <= sizeof beast_);
    new (beast_.data()) Beast;
}

template <Role role>
Http1Parser<role>::~Http1Parser() {
    std::destroy_at(&beast());
}

template <Role role>
auto Http1Parser<role>::beast() const -> Beast& {
    return *std::launder(reinterpret_cast<Beast*>(beast_.data()));
}

template <Role role>
bool Http1Parser<role>::ends_at_close() const {
    return in_body_ && beast().need_eof();
}

template <Role role>
auto Http1Parser<role>::parse(std::string_view input, std::size_t max_head_bytes, Head& out) -> Result {
    if (in_body_) return parse_body(input, max_head_bytes, out);
    if constexpr (role == Role::request) {
        // Some clients end a body with a line break that its length leaves out.
        if (input.starts_with("\r\n")) return {.used = 2};
        if (input == "\r") return {};
    } else {
        // Some servers leave out the space that precedes an empty reason.
        constexpr std::size_t status_end = std::string_view("HTTP/1.1 200").size();
        if (input.size() > status_end && input[status_end] == '\r') {
            thread_local std::string mended;
            mended.assign(input.substr(0, max_head_bytes)).insert(status_end, 1, ' ');
            Result result = parse_head(mended, max_head_bytes + 1, out);
            if (result.head) --result.used;
            return result;
        }
    }
    return parse_head(input, max_head_bytes, out);
}

// A head is parsed in one piece, so that its views need no copy. It nearly always arrives that way.
template <Role role>
auto Http1Parser<role>::parse_head(std::string_view input, std::size_t max_head_bytes, Head& out) -> Result {
    constexpr std::string_view blank_line = "\r\n\r\n";
    input = input.substr(0, max_head_bytes);
    const bool full = input.size() == max_head_bytes;
    Result result;
    if (searched_ == 0 || full || input.find(blank_line, searched_) != std::string_view::npos) {
        std::destroy_at(&beast());
        (new (beast_.data()) Beast)->skip(bodiless_);
        out.clear();
        result = beast().feed(input, out);
    }
    if (result.fault != nullptr) return result;
    if (result.used == 0) {
        searched_ = input.size() - std::min(input.size(), blank_line.size());
        return {.fault = full ? &head_too_large : nullptr};
    }

    searched_ = 0;
    result.head = true;
    in_body_ = out.has_body = !result.end;
    if (const auto length = beast().content_length()) out.content_length = *length;
    persistence_ = {.http10 = beast().http10, .keep_alive = beast().keep_alive()};
    result.fault =
        role == Role::request ? settle_request(out, persistence_) : settle_response(out, persistence_);
    return result;
}

template <Role role>
auto Http1Parser<role>::parse_body(std::string_view input, std::size_t max_head_bytes, Head& out) -> Result {
    out.fields.clear();
    const Result result = beast().feed(input, out);
    const std::size_t framing = result.used == 0 ? input.size() : result.used - result.body.size();
    if (framing > max_head_bytes) return {.fault = &trailers_too_large};
    if (result.end) {
        in_body_ = false;
        settle_trailers(out.fields);
    }
    return result;
}

template class Http1Parser<Role::request>;
template class Http1Parser<Role::response>;

}  // namespace stopbank::http
