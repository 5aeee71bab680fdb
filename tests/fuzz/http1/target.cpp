// HTTP/1 framing. The first byte holds the options, and the rest is read as requests and as responses.
//
// - The messages, and the fault that ends them, are the same however the bytes are split.
// - A message that is accepted and written out again is one message, and the same one, both to this parser
// and
//   to Boost.Beast's.

#include <string>
#include <vector>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/core.h>

#include "fuzzing.hpp"
#include "http/http1_parser.hpp"
#include "http/http1_writer.hpp"

namespace stopbank::fuzzing {
namespace {

using namespace http;

struct Options {
    bool answers_head = false;
    std::size_t max_head_bytes = std::size_t{1} << 20U;
};

struct Message {
    std::unique_ptr<OwnedHead> head = std::make_unique<OwnedHead>();
    std::unique_ptr<OwnedHead> trailers = std::make_unique<OwnedHead>();
    Persistence persistence;
    std::string body;
    bool whole = false;
};

std::string text_of(const Fields& fields) {
    std::string text;
    for (const Field& field : fields) text.append(field.name).append(": ").append(field.value) += '\n';
    return text;
}

// All but the framing, which each hop chooses for itself.
std::string meaning_of(const Head& head, const Message& message) {
    return fmt::format("{} {} {} {} {} {} {}\n{}\n{}\n{}", head.method, head.authority, head.target,
                       head.status, head.reason, head.websocket, head.accepts_trailers, text_of(head.fields),
                       message.body, text_of((*message.trailers)->fields));
}

// Treats the parser as a connection does.
template <Role role>
class Receiver {
public:
    explicit Receiver(const Options& options) : max_head_bytes_(options.max_head_bytes) {
        parser_.expect_no_body(options.answers_head);
    }

    void receive(std::string_view piece) {
        if (fault != nullptr) return;
        held += piece;
        // Of the exact size, so that the sanitizer sees a read past the end.
        const std::vector<char> bytes(held.begin(), held.end());
        std::string_view rest(bytes.data(), bytes.size());
        while (!rest.empty()) {
            const auto part = parser_.parse(rest, max_head_bytes_, head_);
            fault = part.fault;
            if (fault != nullptr || part.used == 0) break;
            require(part.used <= rest.size(), "no more is used than was given");
            rest.remove_prefix(part.used);
            take(part);
        }
        held = fault == nullptr ? rest : "";
    }

    void close() {
        if (fault == nullptr && parser_.ends_at_close()) messages.back().whole = true;
    }

    [[nodiscard]] std::string transcript() const {
        std::string text;
        for (const Message& message : messages) {
            const Head& head = **message.head;
            text += meaning_of(head, message) + fmt::format("[{} {} {} {}]\n", message.whole, head.has_body,
                                                            head.content_length.value_or(UINT64_MAX),
                                                            message.persistence.keep_alive);
        }
        return text.append(fault != nullptr ? fault->text : held);
    }

    std::vector<Message> messages;
    const Fault* fault = nullptr;
    std::string held;

private:
    void take(const typename Http1Parser<role>::Result& part) {
        if (part.head) {
            require(messages.empty() || messages.back().whole, "a head follows the end of a message");
            messages.push_back({.persistence = parser_.persistence()});
            messages.back().head->assign(head_);
        }
        if (!part.body.empty()) messages.back().body += part.body;
        if (!part.end) return;
        messages.back().whole = true;
        if (!part.head) messages.back().trailers->assign({.fields = head_.fields});
    }

    Http1Parser<role> parser_;
    std::size_t max_head_bytes_;
    Head head_;
};

template <Role role>
std::string written(const Head& head, const Message& message) {
    static net::Loop loop;
    net::Socket unconnected(loop);
    Http1Writer writer(unconnected);
    if constexpr (role == Role::request) {
        writer.request_head(head);
    } else {
        const Framing of_body = head.content_length ? Framing::length : Framing::chunked;
        writer.response_head(head, head.has_body ? of_body : Framing::none, {});
    }
    writer.body(message.body);
    writer.end((*message.trailers)->fields);
    require(!writer.owes_bytes(), "a body is as long as its head says");
    return std::string(unconnected.output().view());
}

template <Role role>
void require_beast_agrees(std::string_view bytes, const Message& message, const Options& options) {
    boost::beast::http::parser<role == Role::request, boost::beast::http::string_body> parser;
    parser.header_limit(UINT32_MAX);
    parser.body_limit(boost::none);
    parser.eager(true);
    parser.skip(role == Role::response && options.answers_head);
    boost::beast::error_code error;
    const std::size_t used = parser.put(boost::asio::buffer(bytes), error);
    require(!error && parser.is_done() && used == bytes.size() && parser.get().body() == message.body,
            "another parser finds the same single message", bytes);
}

template <Role role>
void require_round_trip(const Message& message, const Options& options) {
    Head head = **message.head;
    require(!(head.websocket && head.has_body), "the opening of a WebSocket has no body");
    // The writer's own fields could take it over the parser's limit of 1000.
    if (!message.whole || head.fields.size() > 990) return;
    // The writer would add today's.
    if (role == Role::response && !head.fields.has(Token::date)) head.fields.add(Token::date, "then");

    const std::string bytes = written<role>(head, message);
    Receiver<role> next({.answers_head = options.answers_head});
    next.receive(bytes);
    require(next.fault == nullptr && next.held.empty() && next.messages.size() == 1 && next.messages[0].whole,
            "what is written is a single message", bytes);
    require(meaning_of(**next.messages[0].head, next.messages[0]) == meaning_of(head, message),
            "what is written is the message that was read", bytes);
    require_beast_agrees<role>(bytes, message, options);
}

template <Role role>
void check_as(std::string_view bytes, const Options& options) {
    Receiver<role> at_once(options);
    at_once.receive(bytes);
    const std::string expected = at_once.transcript();
    // Byte by byte is the hardest split, but this function's own copying makes it slow for long input.
    for (const std::uint32_t most : {1 + static_cast<std::uint32_t>(bytes.size()) / 256, 48U}) {
        Receiver<role> split(options);
        in_pieces(bytes, most, [&](std::string_view piece) { split.receive(piece); });
        require(split.transcript() == expected, "the result is the same however the input is split",
                expected + "\n-- but in pieces --\n" + split.transcript());
    }
    at_once.close();
    for (const Message& message : at_once.messages) require_round_trip<role>(message, options);
}

}  // namespace

void check(std::string_view input) {
    if (input.empty()) return;
    Options options{.answers_head = (input[0] & 1) != 0};
    if ((input[0] & 2) != 0) options.max_head_bytes = 96;  // a limit that short input can reach
    check_as<Role::request>(input.substr(1), options);
    check_as<Role::response>(input.substr(1), options);
}

}  // namespace stopbank::fuzzing
