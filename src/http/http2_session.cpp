#include "http/http2_session.hpp"

#include <nghttp2/nghttp2.h>

#include <array>

#include "http/head_rules.hpp"
#include "http/http2_memory.hpp"
#include "http/text.hpp"

namespace stopbank::http {
namespace {

constexpr std::size_t frame_header_bytes = 9;
// What the standard adds for each field when it measures a block.
constexpr std::size_t field_overhead = 32;
constexpr std::int32_t connection_window = 1 << 30;

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
    return {reinterpret_cast<const char*>(bytes), size};
}

std::string_view text_of(nghttp2_rcbuf* buffer) {
    const nghttp2_vec bytes = nghttp2_rcbuf_get_buf(buffer);
    return text_of(bytes.base, bytes.len);
}

bool ends_stream(const nghttp2_frame& frame) {
    return (frame.hd.type == NGHTTP2_DATA || frame.hd.type == NGHTTP2_HEADERS) &&
           (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

}  // namespace

struct Http2Session::Callbacks {
    static Http2Session& self(void* session) { return *static_cast<Http2Session*>(session); }

    static int on_begin_headers(nghttp2_session*, const nghttp2_frame*, void* session) {
        self(session).begin_block();
        self(session).block_begun_at_ = self(session).loop_.now();
        return 0;
    }

    static int on_invalid_frame(nghttp2_session*, const nghttp2_frame*, int, void* session) {
        self(session).block_begun_at_ = never;
        return 0;
    }

    static int on_header(nghttp2_session*, const nghttp2_frame*, nghttp2_rcbuf* name, nghttp2_rcbuf* value,
                         std::uint8_t, void* session) {
        self(session).add_field(name, value);
        return 0;
    }

    static int on_frame(nghttp2_session*, const nghttp2_frame* frame, void* session) {
        Http2Session& own = self(session);
        own.block_begun_at_ = never;
        const std::int32_t stream = frame->hd.stream_id;
        if (frame->hd.type == NGHTTP2_HEADERS) {
            own.end_block(stream, frame->headers.cat == NGHTTP2_HCAT_REQUEST, ends_stream(*frame));
        } else if (ends_stream(*frame)) {
            if (Http2Channel* channel = own.channel(stream)) channel->receive_end({});
        } else if (frame->hd.type == NGHTTP2_SETTINGS) {
            own.on_settings();
        } else if (frame->hd.type == NGHTTP2_GOAWAY) {
            own.on_goaway();
        }
        return own.closed_ ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
    }

    static int on_data(nghttp2_session* library, std::uint8_t, std::int32_t stream, const std::uint8_t* bytes,
                       std::size_t size, void* session) {
        nghttp2_session_consume_connection(library, size);
        self(session).moved_at_ = self(session).loop_.now();
        if (Http2Channel* channel = self(session).channel(stream)) channel->receive(text_of(bytes, size));
        return 0;
    }

    static int send_data(nghttp2_session*, nghttp2_frame*, const std::uint8_t* header, std::size_t size,
                         nghttp2_data_source* source, void* session) {
        Http2Session& own = self(session);
        if (own.socket_->congested()) return NGHTTP2_ERR_WOULDBLOCK;
        auto& channel = *static_cast<Http2Channel*>(source->ptr);
        own.socket_->write({text_of(header, frame_header_bytes), channel.output_.view().substr(0, size)});
        channel.output_.consume(size);
        own.moved_at_ = own.loop_.now();
        if (channel.awaited_ && !channel.output_backed_up()) own.resumed_.push_back(channel.stream_);
        return 0;
    }

    // Once a response is whole, the rest of its request is not wanted.
    static int on_frame_sent(nghttp2_session*, const nghttp2_frame* frame, void* session) {
        Http2Channel* channel = ends_stream(*frame) ? self(session).channel(frame->hd.stream_id) : nullptr;
        if (channel != nullptr && !channel->input_ended_) channel->submit_reset(NGHTTP2_NO_ERROR);
        return 0;
    }

    // A head that nghttp2 will not send would leave the stream open for ever. It closes a request's stream
    // itself.
    static int on_frame_not_sent(nghttp2_session*, const nghttp2_frame* frame, int error, void* session) {
        Http2Channel* channel = self(session).channel(frame->hd.stream_id);
        const bool oversized = error == NGHTTP2_ERR_FRAME_SIZE_ERROR && frame->hd.type == NGHTTP2_HEADERS;
        if (channel != nullptr && oversized && frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
            channel->submit_reset(NGHTTP2_INTERNAL_ERROR);
        }
        return 0;
    }

    static int on_stream_closed(nghttp2_session*, std::int32_t stream, std::uint32_t error, void* session) {
        Http2Session& own = self(session);
        Http2Channel* channel = own.channel(stream);
        if (channel == nullptr) return 0;
        channel->stream_closed_ = true;
        channel->output_.clear();
        own.on_channel_closed(*channel, error);
        if (channel->listener == nullptr) own.remove(*channel);
        return 0;
    }

    static nghttp2_session* new_session(Http2Session& session, const Settings& settings) {
        nghttp2_session_callbacks* callbacks = nullptr;
        nghttp2_option* options = nullptr;
        if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
            throw std::bad_alloc();
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, send_data);
        nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        if (settings.server) nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        nghttp2_option_set_max_send_header_block_length(options, 2 * settings.max_head_bytes);

        nghttp2_session* made = nullptr;
        const auto make = settings.server ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
        const int error = make(&made, callbacks, &session, options, http2_memory());
        nghttp2_option_del(options);
        nghttp2_session_callbacks_del(callbacks);
        if (error != 0) throw std::bad_alloc();
        return made;
    }
};

Http2Session::Http2Session(net::Loop& loop, std::unique_ptr<net::Socket> socket, const Settings& settings)
    : loop_(loop),
      socket_(std::move(socket)),
      heard_at_(loop.now()),
      moved_at_(loop.now()),
      settings_(settings),
      library_(Callbacks::new_session(*this, settings), nghttp2_session_del) {
    socket_->set_listener(*this);
    const std::array<nghttp2_settings_entry, 3> entries{{
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, static_cast<std::uint32_t>(2 * settings.max_head_bytes)},
        settings.server
            ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, settings.max_streams}
            : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    }};
    nghttp2_submit_settings(library(), NGHTTP2_FLAG_NONE, entries.data(), entries.size());
    nghttp2_session_set_local_window_size(library(), NGHTTP2_FLAG_NONE, 0, connection_window);
    send_soon();
}

Http2Session::~Http2Session() {
    begin_block();
    channels_.clear_and_dispose(std::default_delete<Http2Channel>());
}

std::size_t Http2Session::on_data(std::string_view data) {
    heard_at_ = loop_.now();
    if (!takes_input()) return 0;
    const ssize_t used =
        nghttp2_session_mem_recv(library(), reinterpret_cast<const std::uint8_t*>(data.data()), data.size());
    // A peer that asks for frames and does not read them.
    const bool flooded =
        nghttp2_session_get_outbound_queue_size(library()) > std::size_t{8} * settings_.max_streams + 1024;
    used < 0 || flooded ? shut(EPROTO) : send_soon();
    if (block_begun_at_ != never && !closed_) on_partial_block();
    return data.size();
}

void Http2Session::begin_block() {
    for (nghttp2_rcbuf* buffer : held_) nghttp2_rcbuf_decref(buffer);
    held_.clear();
    block_.clear();
    cookies_.clear();
    block_bytes_ = 0;
    block_fault_ = nullptr;
}

void Http2Session::add_field(nghttp2_rcbuf* name_buffer, nghttp2_rcbuf* value_buffer) {
    const std::string_view name = text_of(name_buffer);
    const std::string_view value = text_of(value_buffer);
    block_bytes_ += name.size() + value.size() + field_overhead;
    if (block_bytes_ > settings_.max_head_bytes) block_fault_ = &head_too_large;
    if (block_fault_ != nullptr) return;
    for (nghttp2_rcbuf* buffer : {name_buffer, value_buffer}) {
        if (nghttp2_rcbuf_is_static(buffer) != 0) continue;
        nghttp2_rcbuf_incref(buffer);
        held_.push_back(buffer);
    }

    // nghttp2 has checked the names, the values, and which fields may appear.
    if (name.starts_with(':')) {
        if (name == ":path") block_.target = value;
        if (name == ":method") block_.method = value;
        if (name == ":authority") block_.authority = value;
        if (name == ":status") block_.status = static_cast<unsigned>(whole_number(value).value_or(0));
        return;
    }
    switch (const Token token = token_of(name)) {
        case Token::content_length: block_.content_length = whole_number(value); break;
        case Token::te: block_.accepts_trailers = true; break;
        case Token::cookie: cookies_.append(cookies_.empty() ? "" : "; ").append(value); break;
        case Token::host:
            if (block_.authority.empty()) block_.authority = value;
            break;
        default: block_.fields.add({name, value, token});
    }
}

void Http2Session::end_block(std::int32_t stream, bool opens_request, bool ends) {
    moved_at_ = loop_.now();
    if (!cookies_.empty()) block_.fields.add({"cookie", cookies_, Token::cookie});
    block_.has_body = !ends;
    on_block({stream, opens_request ? nullptr : channel(stream), block_, opens_request, ends, block_fault_});
}

void Http2Session::add(Http2Channel& channel, std::int32_t stream) {
    channels_.push_back(channel);
    ++channel_count_;
    channel.stream_ = stream;
    if (stream != 0) nghttp2_session_set_stream_user_data(library(), stream, &channel);
}

void Http2Session::remove(Http2Channel& channel) {
    if (!channel.is_linked()) return;
    channel.unlink();
    --channel_count_;
    if (channel.wide_) --wide_windows_;
    loop_.retire(std::unique_ptr<Http2Channel>(&channel));
    send_soon();
}

Http2Channel* Http2Session::channel(std::int32_t stream) const {
    return static_cast<Http2Channel*>(nghttp2_session_get_stream_user_data(library(), stream));
}

void Http2Session::on_events(std::uint32_t /*events*/) {
    for (send_frames(); !resumed_.empty(); send_frames()) {
        for (const std::int32_t stream : std::exchange(resumed_, {})) {
            // A stream that has closed is no longer in nghttp2's index, but may still hold input.
            Http2Channel* resumed = channel(stream);
            if (resumed == nullptr) {
                const auto found = std::ranges::find(channels_, stream, &Http2Channel::stream_);
                if (found == channels_.end()) continue;
                resumed = &*found;
            }
            resumed->deliver_held();
            const bool relieved = !resumed->output_backed_up() && std::exchange(resumed->awaited_, false);
            if (relieved && resumed->listener != nullptr) resumed->listener->on_writable();
        }
    }
    const bool finished =
        nghttp2_session_want_read(library()) == 0 && nghttp2_session_want_write(library()) == 0;
    if (finished && !closed_ && !socket_->congested()) on_finished();
}

void Http2Session::send_frames() {
    while (!closed_ && !socket_->congested()) {
        const std::uint8_t* bytes = nullptr;
        const ssize_t size = nghttp2_session_mem_send(library(), &bytes);
        if (size < 0) return shut(EPROTO);
        if (size == 0) return;
        socket_->write({text_of(bytes, size)});
    }
}

void Http2Session::shut(int error) {
    if (std::exchange(closed_, true)) return;
    socket_->close();
    for (Http2Channel& channel : channels_) channel.stream_closed_ = true;
    on_closed(error);
}

}  // namespace stopbank::http
