#pragma once

// Stands between a caller's stream and its listener, and passes on whatever is not overridden.
// It is its own from its construction until the caller's stream is over, however that comes about.

#include "http/stream.hpp"
#include "net/loop.hpp"

namespace stopbank::gateway {

class StreamFilter : public http::ServerStream, public net::Retirable, protected http::Stream::Listener {
public:
    using Listener = http::Stream::Listener;

    void set_listener(Listener& listener) override { listener_ = &listener; }
    [[nodiscard]] const http::Caller& caller() const override { return inner_.caller(); }

    void send_head(const http::Head& head) override { inner_.send_head(head); }
    void send_body(std::string_view bytes) override { inner_.send_body(bytes); }
    void send_end(const http::Fields& trailers) override {
        inner_.send_end(trailers);
        retire();
    }
    void reset() override {
        inner_.reset();
        retire();
    }
    [[nodiscard]] bool congested() const override { return inner_.congested(); }
    void set_paused(bool paused) override { inner_.set_paused(paused); }

protected:
    StreamFilter(net::Loop& loop, http::ServerStream& inner, Listener& listener)
        : loop_(loop), inner_(inner), listener_(&listener) {
        inner.set_listener(*this);
    }

    void on_body(std::string_view bytes) override {
        if (listener_ != nullptr) listener_->on_body(bytes);
    }
    void on_end(const http::Fields& trailers) override {
        if (listener_ != nullptr) listener_->on_end(trailers);
    }
    void on_fault(const http::Fault& fault) override {
        if (listener_ != nullptr) listener_->on_fault(fault);
    }
    [[nodiscard]] std::size_t held_bytes(TimePoint unmoved_since) const override {
        return listener_ != nullptr ? listener_->held_bytes(unmoved_since) : 0;
    }
    void on_writable() override { listener_->on_writable(); }
    void on_broken(http::Breakage breakage) override {
        Listener* const last = listener_;
        retire();
        if (last != nullptr) last->on_broken(breakage);
    }

    // Ends the stream for both sides.
    void break_off() {
        inner_.reset();
        on_broken(http::Breakage::gone);
    }
    // Lets go of whatever could call it again.
    virtual void on_over() = 0;

    net::Loop& loop_;
    http::ServerStream& inner_;
    Listener* listener_;  // null once it has no more to hear

private:
    void retire() {
        listener_ = nullptr;
        on_over();
        loop_.retire(std::unique_ptr<net::Retirable>(this));
    }
};

}  // namespace stopbank::gateway
