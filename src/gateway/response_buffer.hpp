#pragma once

// Takes a reply at the upstream's pace, and gives it to the caller at the caller's. Nothing is delayed: only
// what the caller cannot take yet is kept. With no room for more, the upstream waits as it otherwise would.
// It outlives the listener, and the listener's slot, by as long as the caller needs.

#include <optional>

#include "gateway/spool.hpp"
#include "gateway/stream_filter.hpp"
#include "gateway/workshop.hpp"

namespace stopbank::gateway {

class ResponseBuffer final : public StreamFilter, private net::Watcher {
public:
    ResponseBuffer(Workshop& shop, PinnedGeneration generation, const ServedRoute& route,
                   http::ServerStream& inner, Listener& listener);

    void send_body(std::string_view bytes) override;
    void send_end(const http::Fields& trailers) override;
    [[nodiscard]] bool congested() const override { return spool_->crowded(); }

private:
    void on_writable() override { pump(); }
    void on_events(std::uint32_t events) override;
    void on_over() override;
    void pump();

    PinnedGeneration generation_;
    Duration idle_timeout_;
    std::optional<Spool> spool_;  // absent once the stream is over
    net::Timer idle_timer_;       // set while the spool holds something
    http::OwnedHead trailers_;
};

}  // namespace stopbank::gateway
