#include "http/http2_channel.hpp"

#include <nghttp2/nghttp2.h>

#include "http/http2_session.hpp"
#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::http {
namespace {

// About one default window: enough to keep the peer busy while the next piece is fetched.
constexpr std::size_t backed_up_bytes = std::size_t{64} << 10U;
// A stream starts with the default window, so that waiting ones hold little. A few on each connection get a
// wider one, once they have passed more than is ever taken without being sent on.
constexpr std::uint64_t flowing_after_bytes = std::uint64_t{256} << 10U;
constexpr std::uint32_t most_wide_windows = 16;
constexpr std::int32_t flowing_window = 1 << 20;

// A block of fields as nghttp2 takes it. nghttp2 copies the bytes, and puts the names in lower case.
class FieldList {
public:
    FieldList() { pairs().clear(); }

    void add(std::string_view name, std::string_view value, std::uint8_t flags = NGHTTP2_NV_FLAG_NONE) {
        const auto bytes = [](std::string_view text) {
            return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
        };
        pairs_.push_back({bytes(name), bytes(value), name.size(), value.size(), flags});
    }

    // For a name in lower case that lasts for ever.
    void add_fixed(std::string_view name, std::string_view value) {
        add(name, value, NGHTTP2_NV_FLAG_NO_COPY_NAME);
    }

    void add(const Fields& fields) {
        for (const Field& field : fields) add(field.name, field.value);
    }

    void add_length(const std::optional<std::uint64_t>& length) {
        if (length) add_fixed("content-length", (length_ = Digits(*length)).view());
    }

    [[nodiscard]] const nghttp2_nv* data() const { return pairs_.data(); }
    [[nodiscard]] std::size_t size() const { return pairs_.size(); }

private:
    static std::vector<nghttp2_nv>& pairs() {
        thread_local std::vector<nghttp2_nv> reused;
        return reused;
    }

    std::vector<nghttp2_nv>& pairs_ = pairs();
    Digits length_;
};

}  // namespace

// Tells nghttp2 how much of the body is ready. The session writes those bytes itself, with no copy between.
struct Http2Channel::Source {
    static ssize_t read(nghttp2_session* library, std::int32_t stream, std::uint8_t* /*space*/,
                        std::size_t most, std::uint32_t* flags, nghttp2_data_source* source,
                        void* /*session*/) {
        auto& channel = *static_cast<Http2Channel*>(source->ptr);
        const std::size_t count = std::min(most, channel.output_.size());
        const bool last = channel.output_ended_ && count == channel.output_.size();
        if (count == 0 && !last) {
            channel.output_deferred_ = true;
            return NGHTTP2_ERR_DEFERRED;
        }
        *flags = NGHTTP2_DATA_FLAG_NO_COPY | (last ? NGHTTP2_DATA_FLAG_EOF : 0);
        if (last && channel.output_trailers_) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            FieldList trailers;
            trailers.add((*channel.output_trailers_)->fields);
            nghttp2_submit_trailer(library, stream, trailers.data(), trailers.size());
        }
        return static_cast<ssize_t>(count);
    }

    static nghttp2_data_provider of(Http2Channel& channel) {
        return {.source = {.ptr = &channel}, .read_callback = read};
    }
};

void Http2Channel::submit_response(const Head& head, bool with_body) {
    const Digits status(head.status);
    FieldList list;
    list.add_fixed(":status", status.view());
    list.add(head.fields);
    if (head.informational()) {
        nghttp2_submit_headers(session_.library(), NGHTTP2_FLAG_NONE, stream_, nullptr, list.data(),
                               list.size(), nullptr);
    } else {
        if (!head.fields.has(Token::date)) list.add_fixed("date", date_text(std::time(nullptr)));
        if (head.status != 204) list.add_length(head.content_length);
        has_output_ = with_body;
        const nghttp2_data_provider source = Source::of(*this);
        nghttp2_submit_response(session_.library(), stream_, list.data(), list.size(),
                                with_body ? &source : nullptr);
    }
    session_.send_soon();
}

std::int32_t Http2Channel::submit_request(const Head& head, bool secure) {
    FieldList list;
    list.add_fixed(":method", head.method);
    list.add_fixed(":scheme", secure ? "https" : "http");
    list.add_fixed(":authority", head.authority);
    list.add_fixed(":path", head.target);
    list.add(head.fields);
    if (head.accepts_trailers) list.add_fixed("te", "trailers");
    list.add_length(head.content_length);
    has_output_ = head.has_body;
    const nghttp2_data_provider source = Source::of(*this);
    session_.send_soon();
    return stream_ = nghttp2_submit_request(session_.library(), nullptr, list.data(), list.size(),
                                            has_output_ ? &source : nullptr, this);
}

void Http2Channel::submit_body(std::string_view bytes) {
    if (!has_output_ || stream_closed_) return;
    output_.append(bytes);
    awaited_ |= output_backed_up();
    wake_output();
}

void Http2Channel::submit_end(const Fields& trailers) {
    output_ended_ = true;
    if (!has_output_ || stream_closed_) return;
    if (!trailers.empty()) output_trailers_ = copy_of(trailers);
    wake_output();
}

void Http2Channel::wake_output() {
    if (std::exchange(output_deferred_, false)) nghttp2_session_resume_data(session_.library(), stream_);
    session_.send_soon();
}

void Http2Channel::submit_reset(std::uint32_t error) {
    if (stream_closed_) return;
    nghttp2_submit_rst_stream(session_.library(), NGHTTP2_FLAG_NONE, stream_, error);
    session_.send_soon();
}

bool Http2Channel::output_backed_up() const {
    return output_.size() >= backed_up_bytes;
}

void Http2Channel::receive(std::string_view bytes) {
    if (listener != nullptr && (paused_ || !held_input_.empty())) return held_input_.append(bytes);
    acknowledge(bytes.size());
    if (listener != nullptr) listener->on_body(bytes);
}

void Http2Channel::receive_end(const Fields& trailers) {
    input_ended_ = true;
    if (listener == nullptr) return;
    if (!paused_ && held_input_.empty()) return end_input(trailers);
    held_trailers_ = copy_of(trailers);
}

void Http2Channel::pause_input(bool paused) {
    if (std::exchange(paused_, paused) == paused || paused || (held_input_.empty() && !held_trailers_))
        return;
    session_.resumed_.push_back(stream_);
    session_.send_soon();
}

void Http2Channel::deliver_held() {
    while (listener != nullptr && !paused_ && !held_input_.empty()) {
        const std::string_view piece = held_input_.view().substr(0, backed_up_bytes);
        acknowledge(piece.size());
        listener->on_body(piece);
        held_input_.consume(piece.size());
    }
    if (listener != nullptr && held_input_.empty() && held_trailers_) {
        end_input((*std::exchange(held_trailers_, nullptr))->fields);
    }
}

void Http2Channel::acknowledge(std::size_t count) {
    if (input_ended_ || stream_closed_) return;
    nghttp2_session_consume_stream(session_.library(), stream_, count);
    delivered_bytes_ += count;
    if (!wide_ && delivered_bytes_ >= flowing_after_bytes && listener != nullptr &&
        session_.wide_windows_ < most_wide_windows) {
        wide_ = true;
        ++session_.wide_windows_;
        nghttp2_session_set_local_window_size(session_.library(), NGHTTP2_FLAG_NONE, stream_, flowing_window);
    }
}

Stream::Listener* Http2Channel::release() {
    Stream::Listener* last = std::exchange(listener, nullptr);
    if (stream_closed_) session_.remove(*this);
    if (last != nullptr) session_.on_channel_released();
    return last;
}

}  // namespace stopbank::http
