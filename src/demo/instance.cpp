#include "demo/instance.hpp"

#include <sys/socket.h>

#include "demo/script.hpp"
#include "http/values.hpp"

namespace stopbank::demo {
namespace {

void respond(http::ServerStream& stream, unsigned status, std::string_view body) {
    http::Head head{.reason = http::reason_phrase(status), .status = status};
    head.fields.add("Content-Type", "text/plain");
    stream.respond(head, body);
}

// A socket that is bound and does not listen: it refuses connections, and keeps the port from being given to
// anyone else while the instance is down.
net::ListeningSocket reserve_port() {
    auto reserved = std::make_shared<const net::Descriptor>(
        net::checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
    const net::Address any_port = *net::Address::parse("127.0.0.1:0");
    const int on = 1;
    net::checked(setsockopt(reserved->get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
    net::checked(bind(reserved->get(), any_port.data(), any_port.size()), "bind");
    return reserved;
}

}  // namespace

class Instance::Task final : private http::Stream::Listener {
public:
    explicit Task(http::ServerStream& stream) : stream_(&stream) { stream.set_listener(*this); }

    void finish() {
        if (stream_ != nullptr) respond(*stream_, 200, "done\n");
    }

    TimePoint done_at = never;

private:
    void on_body(std::string_view /*bytes*/) override {}
    void on_end(const http::Fields& /*trailers*/) override {}
    void on_fault(const http::Fault& /*fault*/) override { std::exchange(stream_, nullptr)->reset(); }
    void on_broken(http::Breakage /*breakage*/) override { stream_ = nullptr; }

    http::ServerStream* stream_;
};

Instance::Instance(net::Loop& loop, std::uint64_t seed)
    : loop_(loop),
      random_(seed),
      reservation_(reserve_port()),
      address_(net::Address::of_socket(reservation_->get())),
      timer_(loop, [this] { finish_work(); }),
      server_(loop, *this, [] {}) {
    set_up(true);
}

Instance::~Instance() = default;

void Instance::set_up(bool up) {
    if (up == (acceptor_ != nullptr)) return;
    if (up) {
        acceptor_ =
            std::make_unique<net::Acceptor>(loop_, net::listen_on(address_), static_cast<Owner&>(*this));
        return;
    }
    acceptor_.reset();
    server_.close_all();
    working_.clear();
    backlog_.clear();
}

void Instance::on_connection(net::Descriptor connection, const net::Address& peer) {
    server_.serve(std::move(connection), peer);
}

void Instance::on_request(http::ServerStream& stream, const http::Head& /*head*/) {
    if (backlog_.size() == backlog_per_instance) return respond(stream, 503, "the backlog is full\n");
    backlog_.emplace_back(stream);
    start_work();
}

void Instance::on_unreadable(http::ServerStream& stream, const http::Fault& fault) {
    respond(stream, 400, fault.text);
}

void Instance::start_work() {
    while (working_.size() < workers_per_instance && !backlog_.empty()) {
        backlog_.front().done_at =
            loop_.now() + from_seconds(to_seconds(mean_work) * random_.between(0.5, 1.5));
        working_.splice(working_.end(), backlog_, backlog_.begin());
    }
    working_.sort([](const Task& a, const Task& b) { return a.done_at < b.done_at; });
    if (!working_.empty()) timer_.set(working_.front().done_at);
}

void Instance::finish_work() {
    for (; !working_.empty() && working_.front().done_at <= loop_.now(); working_.pop_front()) {
        working_.front().finish();
    }
    start_work();
}

}  // namespace stopbank::demo
