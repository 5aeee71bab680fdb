// What a worker gives up while the process is short of memory: first what nobody will miss, then connections.

#include "gateway/crew.hpp"
#include "gateway/worker.hpp"

namespace stopbank::gateway {
namespace {

// Each search visits every connection, so one that found no urgent need is not repeated sooner.
constexpr Duration relief_interval = std::chrono::milliseconds(50);
// Idle connections hold little each, but there may be very many.
constexpr int idle_closes_at_once = 256;

}  // namespace

// What is closed here is freed at the end of the turn, and so shows in the count by the next.
void Worker::relieve_memory() {
    Reserves& reserves = shop_.reserves;
    const TimePoint now = shop_.loop.now();
    const bool urgent = net::heap::alarmed && reserves.out_of_memory();
    if (now < next_relief_ && !urgent) return;
    if (std::exchange(relieved_in_turn_, shop_.loop.turn()) == shop_.loop.turn()) return;
    next_relief_ = now + relief_interval;

    shop_.exchanges.retire_spares();
    shop_.attempts.retire_spares();
    shop_.client.close_some_idle_connections();
    const policy::Relief relief = reserves.budget().relief(net::heap::bytes(), now);
    const auto share = static_cast<std::size_t>(relief.bytes) / crew_.size();
    const std::size_t closed = server_.shed_largest(share, relief.least_held, relief.unmoved_since);
    reserves.count_closed(closed);
    for (int count = 0; closed == 0 && count < idle_closes_at_once && server_.close_an_idle_connection();)
        ++count;
}

}  // namespace stopbank::gateway
