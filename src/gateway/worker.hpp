#pragma once

// One thread that owns its connections from accept to close.

#include <atomic>
#include <memory>
#include <vector>

#include "gateway/workshop.hpp"
#include "http/server.hpp"
#include "net/acceptor.hpp"

namespace stopbank::gateway {

class Crew;
struct Listener;

class Worker final : private http::RequestHandler {
public:
    Worker(Crew& crew, std::size_t index, ReplyCache& cache, AccessLog& log);

    ~Worker();

    // The thread's whole life.
    void run();

    // From any thread.
    void post(std::move_only_function<void(Worker&)> work);
    [[nodiscard]] std::uint32_t connections() const { return connections_.load(std::memory_order_relaxed); }
    [[nodiscard]] Duration lag() const { return lag_.load(std::memory_order_relaxed); }

    // From posted work.
    void adopt_generation();
    void accept_from(const std::vector<Listener>& listeners);
    // Takes no more connections, and closes each of the others after its request in hand.
    void drain();
    [[nodiscard]] Workshop& shop() { return shop_; }
    void stop() { shop_.loop.stop(); }

private:
    class Door;

    void on_request(http::ServerStream& stream, const http::Head& head) override;
    void on_unreadable(http::ServerStream& stream, const http::Fault& fault) override;
    void begin_turn();
    TimePoint end_turn();
    void relieve_memory();
    bool make_room();
    void on_connection(net::Descriptor connection, const net::Address& peer, const http::Entrance& entrance);
    void on_no_connection(bool out_of_descriptors);
    void on_close();

    Crew& crew_;
    PinnedGeneration generation_;
    Workshop shop_;
    http::Server server_;
    std::vector<std::unique_ptr<Door>> doors_;
    std::uint32_t requests_in_turn_ = 0;
    TimePoint next_relief_;
    std::uint32_t relieved_in_turn_ = 0;
    std::atomic<Duration> lag_{};
    alignas(64) std::atomic<std::uint32_t> connections_ = 0;
};

}  // namespace stopbank::gateway
