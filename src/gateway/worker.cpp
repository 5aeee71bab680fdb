#include "gateway/worker.hpp"

#include <algorithm>

#include "gateway/crew.hpp"
#include "gateway/exchange.hpp"

namespace stopbank::gateway {
namespace {

// A few milliseconds of work at most, for a fraction of a nanosecond a request.
constexpr std::uint32_t requests_between_clocks = 64;

}  // namespace

class Worker::Door final : private net::Acceptor::Owner {
public:
    Door(Worker& worker, net::ListeningSocket socket)
        : acceptor(worker.shop_.loop, std::move(socket), *this), worker_(worker) {}

    net::Acceptor acceptor;
    http::Entrance entrance;

private:
    bool make_room() override { return worker_.make_room(); }
    void on_connection(net::Descriptor connection, const net::Address& peer) override {
        worker_.on_connection(std::move(connection), peer, entrance);
    }
    void on_no_connection(bool out_of_descriptors) override { worker_.on_no_connection(out_of_descriptors); }

    Worker& worker_;
};

Worker::Worker(Crew& crew, std::size_t index, ReplyCache& cache, AccessLog& log)
    : crew_(crew),
      shop_(index, cache, log, crew.reserves()),
      server_(shop_.loop, *this, [this] { on_close(); }) {}

Worker::~Worker() = default;

void Worker::run() {
    shop_.loop.run([this] { return end_turn(); }, [this] { begin_turn(); });
    doors_.clear();
    server_.close_all();
    shop_.client.close_all();
    shop_.flush_log();
}

void Worker::begin_turn() {
    const net::LagMeter& lag = shop_.loop.lag();
    const Duration waited = std::max(lag.waited(), server_.longest_wait());
    shop_.lane.begin_turn(shop_.loop.now(), waited, lag.rested());
    requests_in_turn_ = 0;
    lag_.store(waited, std::memory_order_relaxed);
}

TimePoint Worker::end_turn() {
    if (shop_.reserves.short_of_memory()) relieve_memory();
    return shop_.lane.run(shop_.loop.now());
}

void Worker::post(std::move_only_function<void(Worker&)> work) {
    shop_.loop.post([this, work = std::move(work)] mutable { work(*this); });
}

void Worker::adopt_generation() {
    const auto shared = crew_.generation();
    generation_ = PinnedGeneration(shared.get(), [shared](const Generation* /*held_by_this_deleter*/) {});
    const config::Limits& limits = generation_->config().limits;
    server_.limits = {limits.max_header_bytes, limits.max_streams, limits.header_timeout, limits.keep_alive,
                      limits.idle_timeout};
    shop_.client.max_head_bytes =
        std::max<std::size_t>(limits.max_header_bytes, config::Limits().max_header_bytes);
    shop_.client.max_idle = crew_.idle_connections_per_worker();
}

void Worker::accept_from(const std::vector<Listener>& listeners) {
    auto earlier = std::exchange(doors_, {});
    for (const Listener& listener : listeners) {
        const auto same = std::ranges::find_if(
            earlier, [&](const auto& door) { return door && door->acceptor.socket() == listener.socket; });
        doors_.push_back(same != earlier.end() ? std::move(*same)
                                               : std::make_unique<Door>(*this, listener.socket));
        doors_.back()->entrance = listener.entrance;
    }
    for (const auto& dropped : earlier) {
        if (dropped) dropped->acceptor.accept_backlog();
    }
}

void Worker::drain() {
    accept_from({});
    server_.drain();
}

void Worker::on_request(http::ServerStream& stream, const http::Head& head) {
    // Asked here, so that a reload is in force for the very next request.
    if (generation_->number() != crew_.generation_number()) adopt_generation();
    if (++requests_in_turn_ % requests_between_clocks == 0) shop_.lane.continue_turn(net::read_clock());
    shop_.exchanges.take().start(stream, head, generation_);
}

void Worker::on_unreadable(http::ServerStream& stream, const http::Fault& fault) {
    shop_.exchanges.take().reject(stream, fault, generation_);
}

bool Worker::make_room() {
    if (shop_.reserves.out_of_memory() && connections() > 0) return false;
    if (crew_.reserve_connection()) return true;
    if (server_.close_an_idle_connection()) return crew_.reserve_connection();
    crew_.busiest().post([](Worker& other) { other.server_.close_an_idle_connection(); });
    return false;
}

void Worker::on_connection(net::Descriptor connection, const net::Address& peer,
                           const http::Entrance& entrance) {
    // The kernel wakes the same worker again and again. A small lead is cheaper than a hand-over.
    Worker& idlest = crew_.idlest();
    const std::uint32_t least = idlest.connections();
    if (connections() <= least + least / 8) {
        ++connections_;
        return server_.serve(std::move(connection), peer, entrance);
    }
    ++idlest.connections_;
    idlest.post([connection = std::move(connection), peer, entrance](Worker& other) mutable {
        other.server_.serve(std::move(connection), peer, entrance);
    });
}

void Worker::on_no_connection(bool out_of_descriptors) {
    crew_.release_connection();
    if (!out_of_descriptors) return;
    shop_.client.close_some_idle_connections();
    server_.close_an_idle_connection();
}

void Worker::on_close() {
    --connections_;
    crew_.release_connection();
}

}  // namespace stopbank::gateway
