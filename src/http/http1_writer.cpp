#include "http/http1_writer.hpp"

#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::http {
namespace {

// More than all that the writer adds to a head of its own accord.
constexpr std::size_t own_bytes = 256;

constexpr std::string_view upgrade_lines = "Connection: Upgrade\r\nUpgrade: websocket\r\n";

// Writes straight into the socket's buffer, having made room once.
class Lines {
public:
    Lines(net::Socket& socket, const Fields& fields, std::size_t other_bytes) : buffer_(socket.output()) {
        std::size_t size = own_bytes + other_bytes;
        for (const Field& field : fields) size += field.name.size() + field.value.size() + 4;
        next_ = buffer_.prepare(size);
    }
    Lines(const Lines&) = delete;
    Lines& operator=(const Lines&) = delete;
    ~Lines() { buffer_.commit(next_); }

    [[gnu::always_inline]] Lines& operator<<(std::string_view text) {
        next_ = put(next_, text);
        return *this;
    }

    Lines& operator<<(std::uint64_t number) {
        next_ = std::to_chars(next_, next_ + Digits::longest, number).ptr;
        return *this;
    }

    Lines& operator<<(const Fields& fields) {
        for (const Field& field : fields) *this << field.name << ": " << field.value << "\r\n";
        return *this;
    }

    void frame(Framing framing, const std::optional<std::uint64_t>& length) {
        if (framing == Framing::chunked) {
            *this << "Transfer-Encoding: chunked\r\n";
        } else if (length) {
            *this << "Content-Length: " << *length << "\r\n";
        }
    }

private:
    net::Buffer& buffer_;
    char* next_;
};

}  // namespace

void Http1Writer::request_head(const Head& head) {
    owed_ = head.content_length.value_or(0);
    framing_ = head.content_length ? Framing::length : head.has_body ? Framing::chunked : Framing::none;
    Lines lines(socket_, head.fields, head.method.size() + head.target.size() + head.authority.size());
    lines << head.method << " " << head.target << " HTTP/1.1\r\nHost: " << head.authority << "\r\n"
          << head.fields;
    // Some servers insist on a length for a method that usually has a body.
    const bool owes_length = framing_ == Framing::none && (head.method == "POST" || head.method == "PUT");
    lines.frame(framing_, owes_length ? 0 : head.content_length);
    if (head.websocket) lines << upgrade_lines;
    if (head.accepts_trailers) lines << "TE: trailers\r\nConnection: TE\r\n";
    lines << "\r\n";
}

void Http1Writer::response_head(const Head& head, Framing framing, std::string_view connection) {
    framing_ = framing;
    owed_ = head.content_length.value_or(0);
    Lines lines(socket_, head.fields, head.reason.size());
    if (!std::exchange(opened_, false)) lines << response_opening;
    lines << head.status << " " << head.reason << "\r\n" << head.fields;
    if (head.websocket) {
        lines << upgrade_lines;
    } else if (!head.informational()) {
        if (!head.fields.has(Token::date)) lines << "Date: " << date_text(std::time(nullptr)) << "\r\n";
        if (head.status != 204) lines.frame(framing, framing == Framing::empty ? 0 : head.content_length);
    }
    lines << connection << "\r\n";
}

void Http1Writer::open_response() {
    if (!std::exchange(opened_, true)) socket_.write({response_opening});
}

void Http1Writer::body(std::string_view bytes) {
    if (bytes.empty() || framing_ == Framing::none || framing_ == Framing::empty) return;
    owed_ -= bytes.size();
    if (framing_ == Framing::length && owed_ == 0) return socket_.write_last(bytes);
    if (framing_ != Framing::chunked) return socket_.write({bytes});
    socket_.write({Digits(bytes.size(), 16).followed_by("\r\n").view(), bytes, "\r\n"});
}

void Http1Writer::body(net::Pipe& pipe) {
    owed_ -= pipe.size();
    socket_.write(pipe);
}

void Http1Writer::end(const Fields& trailers) {
    if (framing_ == Framing::chunked) Lines(socket_, trailers, 0) << "0\r\n" << trailers << "\r\n";
}

}  // namespace stopbank::http
