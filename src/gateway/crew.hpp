#pragma once

// The workers, and the little that they share besides the policies: the generation in force, the count of
// connections, and the reserves.

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "gateway/access_log.hpp"
#include "gateway/generation.hpp"
#include "gateway/reserves.hpp"
#include "http/server.hpp"
#include "net/acceptor.hpp"

namespace stopbank::gateway {

class Worker;

struct Listener {
    net::ListeningSocket socket;
    http::Entrance entrance;
};

class Crew {
public:
    // `descriptors` is how many the process may have open.
    Crew(std::size_t workers, std::uint64_t descriptors, ReplyCache& cache, AccessLog& log);
    // Closes the connections that are left.
    ~Crew();

    // From the thread that made the crew. When `serve` returns, every new request gets this generation.
    void serve(std::shared_ptr<const Generation> generation, const std::vector<Listener>& listeners);
    void drain();
    [[nodiscard]] bool drained() const { return draining_ == workers_.size() && connections_ == 0; }

    // From any thread.
    [[nodiscard]] std::uint32_t connections() const { return connections_; }
    [[nodiscard]] std::shared_ptr<const Generation> generation() const;
    [[nodiscard]] std::uint64_t generation_number() const { return generation_number_; }
    [[nodiscard]] std::size_t idle_connections_per_worker() const;
    [[nodiscard]] bool reserve_connection();
    void release_connection() { --connections_; }
    [[nodiscard]] Reserves& reserves() { return reserves_; }
    [[nodiscard]] std::size_t size() const { return workers_.size(); }
    // Of the worker that is furthest behind.
    [[nodiscard]] Duration lag() const;
    void wake();
    [[nodiscard]] Worker& last() const { return *workers_.back(); }
    [[nodiscard]] Worker& idlest() const;
    [[nodiscard]] Worker& busiest() const;

private:
    std::atomic<std::uint64_t> generation_number_ = 0;
    std::uint32_t connections_afforded_;
    std::atomic<std::uint32_t> max_connections_ = 0;
    std::atomic<std::size_t> draining_ = 0;
    mutable std::mutex generation_mutex_;
    std::shared_ptr<const Generation> generation_;
    Reserves reserves_;
    std::vector<std::unique_ptr<Worker>> workers_;
    std::vector<std::thread> threads_;
    alignas(64) std::atomic<std::uint32_t> connections_ = 0;
};

}  // namespace stopbank::gateway
