#include "gateway/workshop.hpp"

#include <random>

namespace stopbank::gateway {
namespace {

// A line waits for company this long, or until there is this much, to make waking the log's thread rare.
constexpr Duration log_delay = std::chrono::milliseconds(50);
constexpr std::size_t log_batch_bytes = std::size_t{64} << 10U;

}  // namespace

Workshop::Workshop(std::size_t worker, ReplyCache& replies, AccessLog& access_log, Reserves& shared_reserves)
    : index(worker),
      cache(replies),
      reserves(shared_reserves),
      lane(std::random_device()(), [this] { loop.wake(); }),
      log_(access_log),
      log_timer_(loop, [this] { flush_log(); }) {}

void Workshop::report(const Record& record, const Generation& generation) {
    count(record, generation, index, loop.now());
    if (record.shortage) reserves.count_refusal(*record.shortage);
    if (generation.config().access_log.empty()) return;
    if (log_lines_.empty()) log_timer_.set(loop.now() + log_delay);
    append_log_line(log_lines_, record, loop.now());
    if (log_lines_.size() >= log_batch_bytes) flush_log();
}

// Callers that have stalled are closed after a second, so there may be room by then.
Refused Workshop::memory_refusal() {
    return {.retry_after = from_seconds(lane.random().between(1, 3)), .shortage = Shortage::memory};
}

void Workshop::flush_log() {
    if (!log_lines_.empty()) log_.submit(log_lines_);
}

}  // namespace stopbank::gateway
