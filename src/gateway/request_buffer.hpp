#pragma once

// Takes a request's whole body at the caller's pace, and only then gives it to the listener, at the
// listener's. Until then, the listener gets an empty piece of body for each sign of progress.

#include <optional>

#include "gateway/spool.hpp"
#include "gateway/stream_filter.hpp"
#include "gateway/workshop.hpp"

namespace stopbank::gateway {

class RequestBuffer final : public StreamFilter, private net::Watcher {
public:
    // The exchange's generation must outlive the stream.
    RequestBuffer(Workshop& shop, const Generation& generation, const ServedRoute& route,
                  http::ServerStream& inner, Listener& listener, Exchange& exchange);

    void set_paused(bool paused) override;

private:
    void on_body(std::string_view bytes) override;
    void on_end(const http::Fields& trailers) override;
    void on_events(std::uint32_t events) override;
    void on_over() override;
    void pace_caller();
    void replay();
    void give_up(int error);

    const ServedRoute& route_;
    Exchange& exchange_;
    std::optional<Spool> spool_;  // absent once the listener has had all of it
    net::Timer disk_timer_;
    http::OwnedHead trailers_;
    std::uint64_t received_bytes_ = 0;
    bool whole_ = false;
    bool paused_ = false;  // by the listener
};

}  // namespace stopbank::gateway
