// usage: paced PORT UPSTREAM_PORT RATE SECONDS WORKERS WORK_MS
// Plays both ends of a proxy on loopback, in one thread that never sleeps: callers who arrive at random,
// whether or not earlier ones have been answered, and a service with so many workers behind a queue.
// Latency runs from when a request was due. The first two seconds are not counted. It prints "counting" when
// they are over, and then a line of JSON.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <deque>

#include <fmt/core.h>

#include "http/origin.hpp"
#include "http/server.hpp"
#include "net/acceptor.hpp"
#include "stopbank/random.hpp"

namespace stopbank {
namespace {

using namespace std::chrono_literals;

constexpr Duration warm_up = 2s;
constexpr Duration patience = 1s;
constexpr std::size_t reply_bytes = 512;

net::Address loopback(const char* port) {
    return net::Address::parse(fmt::format("127.0.0.1:{}", port)).value();
}

// A stream's listener that needs no body, and to which a fault is a breakage.
class Bodiless : public http::Stream::Listener {
    void on_body(std::string_view /*bytes*/) override {}
    void on_fault(const http::Fault& /*fault*/) override { on_broken(http::Breakage::gone); }

protected:
    ~Bodiless() = default;
};

// Like most servers, it does the work of a request even when the caller has left.
class Service final : private http::RequestHandler, private net::Acceptor::Owner {
public:
    Service(net::Loop& loop, const net::Address& address, std::size_t workers, Duration work)
        : loop_(loop),
          work_(work),
          free_at_(workers),
          server_(loop, *this, [] {}),
          acceptor_(loop, net::listen_on(address), *this) {}

    void finish_work() {
        for (; !tasks_.empty() && tasks_.front().done_at <= loop_.now(); tasks_.pop_front()) {
            http::Head head{.reason = "OK", .status = 200};
            if (tasks_.front().stream != nullptr) tasks_.front().stream->respond(head, body_);
        }
    }

private:
    struct Task final : Bodiless {
        void on_end(const http::Fields& /*trailers*/) override {}
        void on_broken(http::Breakage /*breakage*/) override { stream = nullptr; }

        http::ServerStream* stream = nullptr;
        TimePoint done_at;
    };

    void on_connection(net::Descriptor connection, const net::Address& peer) override {
        server_.serve(std::move(connection), peer);
    }

    // All work takes as long, so the workers come free in turn.
    void on_request(http::ServerStream& stream, const http::Head& /*head*/) override {
        TimePoint& free_at = free_at_[taken_++ % free_at_.size()];
        Task& task = tasks_.emplace_back();
        task.stream = &stream;
        task.done_at = free_at = std::max(free_at, loop_.now()) + work_;
        stream.set_listener(task);
    }

    void on_unreadable(http::ServerStream& stream, const http::Fault& /*fault*/) override { stream.reset(); }

    net::Loop& loop_;
    Duration work_;
    std::vector<TimePoint> free_at_;
    std::size_t taken_ = 0;
    std::string body_ = std::string(reply_bytes, 'x');
    std::deque<Task> tasks_;
    http::Server server_;
    net::Acceptor acceptor_;
};

struct Tally {
    std::size_t sent = 0;
    std::size_t refused = 0;
    std::vector<Duration> served;  // within the callers' patience
    std::vector<TimePoint> served_at;

    [[nodiscard]] double microseconds_at(double quantile) {
        if (served.empty()) return 0;
        const auto place = served.begin() + static_cast<long>(quantile * static_cast<double>(served.size()));
        std::ranges::nth_element(served, place);
        return to_seconds(*place) * 1e6;
    }
};

// It retires itself when it has its result.
class Caller final : public net::Retirable, private Bodiless {
public:
    Caller(net::Loop& loop, http::Origin& origin, TimePoint due, Tally& tally)
        : loop_(loop), due_(due), tally_(tally), stream_(origin.open(*this, http::Reuse::any, 1min)) {
        ++tally.sent;
        stream_.send_head({.method = "GET", .target = "/", .authority = "bench"});
        stream_.send_end({});
    }

private:
    void on_head(http::Head& head) override { status_ = head.status; }

    void on_end(const http::Fields& /*trailers*/) override {
        const Duration latency = loop_.now() - due_;
        if (status_ == 200 && latency <= patience) {
            tally_.served.push_back(latency);
            tally_.served_at.push_back(loop_.now());
        }
        if (status_ == 503) ++tally_.refused;
        loop_.retire(std::unique_ptr<Caller>(this));
    }

    void on_broken(http::Breakage /*breakage*/) override { loop_.retire(std::unique_ptr<Caller>(this)); }

    net::Loop& loop_;
    TimePoint due_;
    Tally& tally_;
    http::Stream& stream_;
    unsigned status_ = 0;
};

void play(std::span<char*> arguments) {
    const double rate = std::stod(arguments[3]);
    net::Loop loop;
    Tally uncounted;
    Tally counted;
    Service service(loop, loopback(arguments[2]), std::stoul(arguments[5]),
                    from_seconds(std::stod(arguments[6]) / 1000));
    http::Client client(loop);
    client.max_idle = SIZE_MAX;
    const auto origin = std::make_shared<http::Origin>(client, loopback(arguments[1]));
    Random random(1);
    TimePoint due = loop.now();
    const TimePoint counted_from = due + warm_up;
    const TimePoint last = counted_from + from_seconds(std::stod(arguments[4]));
    loop.run([&] {
        service.finish_work();
        for (; due <= std::min(loop.now(), last);
             due += from_seconds(-std::log1p(-random.fraction()) / rate)) {
            if (due >= counted_from && counted.sent == 0) fmt::print("counting\n");
            new Caller(loop, *origin, due, due < counted_from ? uncounted : counted);
        }
        const bool all_answered = counted.served.size() + counted.refused == counted.sent;
        if (due > last && (all_answered || loop.now() > last + patience)) loop.stop();
        return loop.now();
    });
    // By when they ended, or a deep queue that drains afterwards would count as throughput.
    const auto in_span = [&](TimePoint at) { return at >= counted_from && at < last; };
    const auto finished = std::ranges::count_if(uncounted.served_at, in_span) +
                          std::ranges::count_if(counted.served_at, in_span);
    fmt::print(R"({{"sent": {}, "served": {}, "finished": {}, "refused": {}, "p50": {}, "p99": {}}})"
               "\n",
               counted.sent, counted.served.size(), finished, counted.refused, counted.microseconds_at(0.5),
               counted.microseconds_at(0.99));
}

}  // namespace
}  // namespace stopbank

int main(int count, char** arguments) {
    if (count != 7) return 2;
    (void)std::setvbuf(stdout, nullptr, _IOLBF, 0);
    stopbank::play({arguments, static_cast<std::size_t>(count)});
}
