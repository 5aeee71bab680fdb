#include "gateway/workshop.hpp"

#include <random>

namespace stopbank::gateway {
namespace {

// A line waits for company this long, or until there is this much, to make waking the log's thread rare.
constexpr Duration log_delay = std::chrono::milliseconds(50);
constexpr std::size_t log_batch_bytes = std::size_t{64} << 10U;

}  // namespace

Workshop::Workshop(std::size_t worker, ReplyCache& replies, AccessLog& access_log)
    : index(worker),
      cache(replies),
      lane(std::random_device()(), [this] { loop.wake(); }),
      log_(access_log),
      log_timer_(loop, [this] { flush_log(); }) {}

void Workshop::report(const Record& record, const Generation& generation) {
    count(record, generation, index, loop.now());
    if (generation.config().access_log.empty()) return;
    if (log_lines_.empty()) log_timer_.set(loop.now() + log_delay);
    append_log_line(log_lines_, record, loop.now());
    if (log_lines_.size() >= log_batch_bytes) flush_log();
}

void Workshop::flush_log() {
    if (!log_lines_.empty()) log_.submit(log_lines_);
}

}  // namespace stopbank::gateway
