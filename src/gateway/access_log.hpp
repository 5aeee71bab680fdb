#pragma once

// One JSON line a request. Workers gather lines and hand them over in batches; a thread of the log's own
// writes them. When it falls too far behind, lines are dropped and counted, so no worker ever waits for it.

#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "gateway/record.hpp"
#include "net/descriptor.hpp"

namespace stopbank::gateway {

void append_log_line(std::string& lines, const Record& record, TimePoint now);

class AccessLog {
public:
    // A file to append to, or "-" for standard output; empty is none. Throws std::system_error.
    static net::Descriptor open(const std::string& path);

    AccessLog();
    AccessLog(const AccessLog&) = delete;
    AccessLog& operator=(const AccessLog&) = delete;
    // Writes what is waiting, but does not wait long for a reader that has stopped.
    ~AccessLog();

    void write_to(net::Descriptor file);
    // Leaves `lines` empty.
    void submit(std::string& lines);
    [[nodiscard]] std::uint64_t dropped() const;

private:
    struct Backlog;
    std::shared_ptr<Backlog> backlog_;
    std::thread writer_;
};

}  // namespace stopbank::gateway
