#include "admin/port.hpp"

#include "http/values.hpp"

namespace stopbank::admin {
namespace {

constexpr std::size_t max_connections = 128;
constexpr std::size_t max_body_bytes = std::size_t{2} << 20U;
constexpr Duration body_time = std::chrono::seconds(10);
// The dashboard may load only its own files, talk only to this port, and never make markup out of text.
constexpr std::string_view content_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

void send(http::ServerStream& stream, const Response& response) {
    http::Head head{.reason = http::reason_phrase(response.status), .status = response.status};
    head.fields.add("Content-Type", response.type);
    head.fields.add("Cache-Control", "no-store");
    head.fields.add("X-Content-Type-Options", "nosniff");
    head.fields.add("Content-Security-Policy", content_policy);
    for (const http::Field& field : response.fields) head.fields.add(field);
    stream.respond(head, response.body);
}

}  // namespace

// One request. It retires itself when the stream is over, which an answer that comes later finds out.
class Port::Visit final : public net::Retirable, private http::Stream::Listener {
public:
    Visit(Port& port, http::ServerStream& stream, const http::Head& head)
        : port_(port),
          stream_(stream),
          timer_(port.loop_, [this] { answer(problem(408, "the body did not arrive")); }) {
        head_.assign(head);
        stream.set_listener(*this);
        timer_.set(port.loop_.now() + body_time);
        if (head.has_body && head.fields.has(http::Token::expect))
            stream.send_head({.reason = "Continue", .status = 100});
    }

private:
    void on_body(std::string_view bytes) override {
        if ((body_ += bytes).size() > max_body_bytes) answer(problem(413, "the body is larger than 2 MiB"));
    }

    void on_end(const http::Fields& /*trailers*/) override {
        timer_.cancel();
        handle({*head_, body_, stream_.caller().address}, port_.access_, port_.controls_, port_.recent_,
               [this, open = std::weak_ptr(open_)](const Response& response) {
                   if (!open.expired()) answer(response);
               });
    }

    void on_fault(const http::Fault& fault) override { answer(problem(400, fault.text)); }
    void on_broken(http::Breakage /*breakage*/) override { end(); }

    void answer(const Response& response) {
        send(stream_, response);
        end();
    }

    void end() {
        open_.reset();
        timer_.cancel();
        port_.loop_.retire(std::unique_ptr<Visit>(this));
    }

    Port& port_;
    http::ServerStream& stream_;
    net::Timer timer_;
    http::OwnedHead head_;
    std::string body_;
    std::shared_ptr<bool> open_ = std::make_shared<bool>();
};

Port::Port(net::Loop& loop, Controls& controls)
    : loop_(loop),
      controls_(controls),
      recent_(loop.now()),
      reading_timer_(loop, [this] { take_reading(); }),
      server_(loop, *this, [this] { --connections_; }) {}

void Port::open(net::ListeningSocket socket, std::string token) {
    access_ = {net::Address::of_socket(socket->get()).loopback(), std::move(token)};
    if (acceptor_ && acceptor_->socket() == socket) return;
    if (!acceptor_) reading_timer_.set(loop_.now() + Recent::period);
    acceptor_ = std::make_unique<net::Acceptor>(loop_, std::move(socket), static_cast<Owner&>(*this));
}

void Port::take_reading() {
    const View view = controls_.view();
    recent_.read(*view.generation, view.now);
    reading_timer_.set(view.now + Recent::period);
}

void Port::close() {
    reading_timer_.cancel();
    acceptor_.reset();
    server_.drain();
}

void Port::on_request(http::ServerStream& stream, const http::Head& head) {
    new Visit(*this, stream, head);
}

void Port::on_unreadable(http::ServerStream& stream, const http::Fault& fault) {
    send(stream, problem(400, fault.text));
}

bool Port::make_room() {
    return connections_ < max_connections || server_.close_an_idle_connection();
}

void Port::on_connection(net::Descriptor connection, const net::Address& peer) {
    ++connections_;
    server_.serve(std::move(connection), peer);
}

}  // namespace stopbank::admin
