#pragma once

// A caller's HTTP/1 connection. It serves one request at a time; pipelined ones wait in the socket's input.
// While a listener has the stream, the timeouts are the listener's. At all other times one timer runs here.

#include <string>

#include "http/http1_parser.hpp"
#include "http/http1_writer.hpp"
#include "http/server.hpp"
#include "net/socket.hpp"

namespace stopbank::http {

class Http1ServerConnection final : public Server::Connection,
                                    private ServerStream,
                                    private net::Socket::Listener {
public:
    Http1ServerConnection(Server& server, net::Descriptor socket, const net::Address& peer,
                          const Entrance& entrance);

    void drain() override;
    bool close_if_idle() override;
    void close() override;
    [[nodiscard]] std::size_t held_bytes(TimePoint unmoved_since) const override;
    void shed() override;

private:
    enum class State : std::uint8_t {
        idle,
        reading_head,
        serving,
        discarding,  // the response is over, and the rest of the request's body is being skipped
        flushing,    // the caller must take the response before its next request is read
        closing,     // the caller must take the response, which a reset from unread input would destroy
        closed,
    };

    void set_listener(Stream::Listener& listener) override { listener_ = &listener; }
    [[nodiscard]] const Caller& caller() const override { return caller_; }
    void send_head(const Head& head) override;
    void send_body(std::string_view bytes) override;
    [[nodiscard]] bool takes_pipe() const override { return writer_.takes_pipe(); }
    void send_piped(net::Pipe& body) override;
    void send_end(const Fields& trailers) override;
    void reset() override;
    [[nodiscard]] bool congested() const override { return socket_->congested(); }
    void set_paused(bool paused) override;

    std::size_t on_data(std::string_view data) override;
    [[nodiscard]] std::size_t room_for_piped() const override;
    void on_piped(net::Pipe& body) override;
    void on_end_of_input(int error) override;
    void on_hangup(bool reset) override;
    void on_writable() override;
    void on_timer();

    bool greet(std::string_view data);
    [[nodiscard]] bool wants_input() const;
    [[nodiscard]] bool awaits_input() const { return !input_ended_ && !hasty_; }
    std::size_t take_part(std::string_view data);
    [[nodiscard]] Framing framing_for(const Head& head) const;
    void begin_request(const Head& head);
    void end_request(const Fields& trailers);
    void on_fault(const Fault& fault);
    [[nodiscard]] bool worth_discarding_body() const;
    void await_request();
    void begin_closing();
    void wait(State state, Duration limit);

    Server& server_;
    Stream::Listener* listener_ = nullptr;
    State state_ = State::idle;
    bool request_ended_ = true;
    bool paused_ = false;
    bool responding_ = false;  // the final head has been sent
    bool head_request_ = false;
    bool awaiting_continue_ = false;
    bool last_request_ = false;
    bool input_ended_ = false;
    bool hasty_ = false;  // it asked for a close, sent nothing after that head, and is owed little
    bool hung_up_ = false;
    bool greeted_ = false;  // the first bytes have shown that this is HTTP/1
    bool has_served_ = false;
    bool tunnel_ = false;
    std::uint64_t body_left_ = 0;  // by Content-Length; while discarding, how much more will be skipped
    TimePoint written_at_;         // the last progress of a response, or else the accept
    std::unique_ptr<net::Socket> socket_;
    Http1Writer writer_{*socket_};
    net::Timer timer_;
    Caller caller_;
    Http1Parser<Role::request> parser_;
};

}  // namespace stopbank::http
