#pragma once

// An HTTP/1.1 connection to an origin. It has a listener, or is in the origin's idle list, or is closed.
// It goes back to that list only when both messages ended cleanly and not a byte followed the response.

#include "http/http1_parser.hpp"
#include "http/http1_writer.hpp"
#include "http/origin.hpp"
#include "net/socket.hpp"

namespace stopbank::http {

class Http1ClientConnection final : public Client::Connection,
                                    public Origin::Pooled,
                                    private Stream,
                                    private net::Socket::Listener {
public:
    // Starts to connect, and belongs to the origin's client from here on.
    explicit Http1ClientConnection(std::shared_ptr<Origin> origin);

    [[nodiscard]] bool usable(Reuse reuse) const;
    Stream& begin(Stream::Listener& listener, Duration keep_alive);
    bool close_if_idle() override;
    void break_off() override { on_end_of_input(ECONNABORTED); }

private:
    void send_head(const Head& head) override;
    void send_body(std::string_view bytes) override { writer_.body(bytes); }
    [[nodiscard]] bool takes_pipe() const override { return writer_.takes_pipe(); }
    void send_piped(net::Pipe& body) override { writer_.body(body); }
    void send_end(const Fields& trailers) override;
    void reset() override { close(); }
    [[nodiscard]] bool congested() const override { return socket_.congested(); }
    void set_paused(bool paused) override;

    std::size_t on_data(std::string_view data) override;
    [[nodiscard]] std::size_t room_for_piped() const override;
    void on_piped(net::Pipe& body) override;
    void on_end_of_input(int error) override;
    void on_writable() override;

    std::size_t take_part(std::string_view data);
    void open_tunnel(Head& head);
    void end_response(const Fields& trailers, bool reusable);
    void leave_idle_list();
    // Returns the listener, if there was one.
    Stream::Listener* close();

    Client& client_;
    Stream::Listener* listener_ = nullptr;
    bool connected_ = false;
    bool reused_ = false;
    bool request_ended_ = false;
    bool heard_ = false;
    bool paused_ = false;
    bool asked_for_tunnel_ = false;
    bool tunnel_ = false;
    Duration keep_alive_{};
    TimePoint expires_at_;
    std::shared_ptr<Origin> origin_;
    net::Socket socket_;
    Http1Writer writer_{socket_};
    net::Timer timer_;
    Http1Parser<Role::response> parser_;
};

}  // namespace stopbank::http
