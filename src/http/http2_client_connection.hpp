#pragma once

// An HTTP/2 connection to an origin. It is in the origin's list for as long as it may take new streams.
// Nothing is sent on a stream until the server's settings are in, so a server that does not speak HTTP/2
// counts as unreachable, and never as one that may have seen a request.

#include "http/http2_session.hpp"
#include "http/origin.hpp"

namespace stopbank::http {

class Http2ClientConnection final : public Client::Connection, public Origin::Pooled, private Http2Session {
public:
    // Starts to connect, and belongs to the origin's client from here on.
    explicit Http2ClientConnection(std::shared_ptr<Origin> origin);

    [[nodiscard]] bool has_room(Reuse reuse) const;
    Stream& begin(Stream::Listener& listener, Duration keep_alive);
    // Takes no more streams, and closes when those in hand are over.
    void retire();

    bool close_if_idle() override;
    void break_off() override;

private:
    class Call;

    void on_block(const Block& block) override;
    void on_channel_closed(Http2Channel& channel, std::uint32_t error) override;
    void on_channel_released() override;
    void on_settings() override;
    void on_goaway() override { retire(); }
    void on_closed(int error) override;
    [[nodiscard]] std::uint32_t stream_limit() const;
    void on_timer();
    void doubt();
    void leave_if_unheeded();

    std::shared_ptr<Origin> origin_;
    bool ready_ = false;
    bool has_served_ = false;
    std::uint32_t listened_ = 0;
    Duration keep_alive_{};
    TimePoint doubted_at_ = never;
    net::Timer timer_;
    net::Timer doubt_timer_;
};

}  // namespace stopbank::http
