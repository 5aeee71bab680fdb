#pragma once

// A stream socket on a loop, with or without TLS. No member calls the listener: every call to it comes from
// the loop, so the listener may do anything to the socket from inside one, except destroy it.
//
// Small writes are gathered, and sent together soon after the running handler returns. Input is read into the
// loop's scratch space, and only what the listener leaves unconsumed is kept. While input comes in bulk, a
// listener that need not see it may have it in the loop's pipe instead, to write to another socket.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>

#include "net/address.hpp"
#include "net/buffer.hpp"
#include "net/loop.hpp"
#include "net/tls.hpp"

namespace stopbank::net {

class Socket final : private Watcher {
public:
    class Listener {
    public:
        // Returns how much it used. The rest is offered again, with whatever follows it or after `resume`.
        virtual std::size_t on_data(std::string_view data) = 0;
        // How many of the bytes to come it would write on unread. `on_piped` must then do so.
        [[nodiscard]] virtual std::size_t room_for_piped() const { return 0; }
        virtual void on_piped(Pipe& /*pipe*/) {}
        // Everything that the peer sent has been offered. `error` is 0 after an orderly close.
        virtual void on_end_of_input(int error) = 0;
        // The peer has closed or reset, although input may be left to read.
        virtual void on_hangup(bool /*reset*/) {}
        // The connection is established, or has stopped being congested.
        virtual void on_writable() = 0;

    protected:
        ~Listener() = default;
    };

    explicit Socket(Loop& loop, Listener* listener = nullptr) : loop_(loop), listener_(listener) {}

    // The new listener is offered whatever the last one leaves unconsumed.
    void set_listener(Listener& listener);

    // A failure of either comes as the end of input.
    void adopt(Descriptor connected, std::unique_ptr<TlsSession> tls = nullptr);
    void connect(const Address& address, std::unique_ptr<TlsSession> tls = nullptr);
    [[nodiscard]] const TlsSession* tls() const { return tls_.get(); }

    void write(std::initializer_list<std::string_view> pieces);
    // For bytes that no others will soon follow, so that gathering them saves no system call.
    void write_last(std::string_view bytes);
    // Empties the pipe. Only without TLS.
    void write(Pipe& pipe);
    // For writing in place; what is added is sent like any other write.
    [[nodiscard]] Buffer& output() {
        loop_.soon(*this);
        return tls_ ? unencrypted_ : output_;
    }
    // The connection is not yet established, or the kernel takes no more. Writers should wait for
    // on_writable.
    [[nodiscard]] bool congested() const { return blocked_ || shaking_hands_; }
    // Whether any of what was written, here or in the kernel, has yet to reach the peer.
    [[nodiscard]] bool has_undelivered() const;
    [[nodiscard]] std::size_t held_bytes() const {
        return output_.capacity() + input_.capacity() + unencrypted_.capacity();
    }
    // Sends the end of the stream once everything written has gone.
    void finish_writing();

    void pause() { paused_ = true; }
    void resume();
    // Asks the kernel whether the peer has sent anything, its close included, that the loop has yet to see.
    [[nodiscard]] bool has_news() const;

    // Each drops what the kernel cannot take now. `abort` resets, so no peer takes a part for the whole.
    void close();
    void abort();

private:
    void on_events(std::uint32_t events) override;
    void start(Descriptor descriptor);
    void fail(int error);
    void unblock();
    void write(std::initializer_list<std::string_view> pieces, std::size_t gather_up_to);
    void write_through(std::initializer_list<std::string_view> pieces, std::size_t total);
    void flush();
    bool send_from(Pipe& pipe);
    std::size_t sent_by(ssize_t result, std::size_t offered);
    void read();
    ssize_t receive();
    ssize_t receive_piped(std::size_t room);
    [[nodiscard]] std::span<char> space_to_receive() const;
    void decrypt(std::string_view received);
    void offer(std::string_view data);
    void end_input(int error);

    Loop& loop_;
    Listener* listener_;
    Descriptor descriptor_;
    int start_error_ = 0;
    std::uint32_t turn_of_reads_ = 0;
    std::uint8_t reads_in_turn_ = 0;
    std::uint8_t piece_doublings_ = 0;
    bool connecting_ = false;
    bool shaking_hands_ = false;
    bool readable_ = false;
    bool in_bulk_ = false;
    bool paused_ = false;
    bool muted_ = false;  // input raises no event; only while `readable_`
    bool offer_again_ = false;
    bool hung_up_ = false;
    bool tls_ended_ = false;
    bool input_ended_ = false;
    bool blocked_ = false;
    bool finishing_ = false;
    bool shut_down_ = false;
    bool write_failed_ = false;
    std::unique_ptr<TlsSession> tls_;
    Pipe::Lent piped_;  // goes before `output_`; only while blocked
    Buffer output_;
    Buffer input_;
    Buffer unencrypted_;
};

}  // namespace stopbank::net
