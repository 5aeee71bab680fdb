#include "gateway/access_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include <fmt/compile.h>

#include "gateway/escort.hpp"
#include "gateway/json_text.hpp"

namespace stopbank::gateway {
namespace {

// A few seconds of a busy gateway's lines.
constexpr std::size_t max_backlog_bytes = std::size_t{16} << 20U;
constexpr auto patience_at_exit = std::chrono::seconds(2);

void append_time(std::string& lines) {
    const auto now = std::chrono::system_clock::now();
    const std::time_t second = std::chrono::system_clock::to_time_t(now);
    thread_local std::time_t written_for = -1;
    thread_local std::array<char, 32> text{};
    if (std::exchange(written_for, second) != second) {
        std::tm parts{};
        (void)std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&second, &parts));
    }
    const auto millisecond = now.time_since_epoch() / std::chrono::milliseconds(1) % 1000;
    fmt::format_to(std::back_inserter(lines), FMT_COMPILE(R"({{"time":"{}.{:03}Z")"), text.data(),
                   millisecond);
}

// A job's URL lets its holder read the result. The id begins with the time, which is enough to tell jobs
// apart.
std::size_t job_secret_in(std::string_view path) {
    constexpr std::size_t time_digits = 16;
    constexpr std::string_view mark = Registrar::jobs_path.substr(1);
    const std::size_t at = path.find(mark);
    return at == std::string_view::npos ? at : at + mark.size() + time_digits;
}

std::uint64_t count_lines(std::string_view lines) {
    return std::ranges::count(lines, '\n');
}

// Returns what could not be written.
std::string_view write_all(const net::Descriptor& file, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = write(file.get(), bytes.data(), bytes.size());
        if (written <= 0) break;
        bytes.remove_prefix(written);
    }
    return bytes;
}

}  // namespace

// The query is left out, since it so often holds a secret.
void append_log_line(std::string& lines, const Record& record, TimePoint now) {
    const auto text = [&](std::string_view opening, std::string_view value) {
        lines += opening;
        value.empty() ? void(lines += "null") : append_quoted(lines, value);
    };
    const http::Head none;
    const http::Head& request = record.request != nullptr ? *record.request : none;
    append_time(lines);
    text(R"(,"client":)", record.client);
    text(R"(,"method":)", request.method);
    text(R"(,"host":)", request.authority);
    const std::string_view path = request.path();
    const std::size_t secret_at = job_secret_in(path);
    text(R"(,"path":)", secret_at < path.size() ? std::string(path.substr(0, secret_at)) + "..." : path);
    text(R"(,"route":)", record.route != nullptr ? record.route->config->policy.name : std::string_view());
    text(R"(,"upstream":)",
         record.service != nullptr ? record.service->config->policy.name : std::string_view());
    text(R"(,"endpoint":)", record.endpoint);
    text(R"(,"tenant":)", record.tenant);
    text(R"(,"outcome":)", outcome_names[std::to_underlying(record.outcome)]);
    text(R"(,"refusal":)", record.refusal ? name(*record.refusal) : "");
    if (record.shortage) text(R"(,"shortage":)", name(*record.shortage));
    text(R"(,"fallback":)", record.fallback ? fallback_names[std::to_underlying(*record.fallback)] : "");
    const std::uint64_t queued = microseconds(record.queued);
    const std::uint64_t taken = microseconds(now - record.arrived_at);
    fmt::format_to(
        std::back_inserter(lines),
        FMT_COMPILE(R"(,"status":{},"attempts":{},"queued_ms":{}.{:03},"duration_ms":{}.{:03},"bytes":{}}})"
                    "\n"),
        record.status, record.attempts, queued / 1000, queued % 1000, taken / 1000, taken % 1000,
        record.body_bytes);
}

struct AccessLog::Backlog {
    std::mutex mutex;
    std::condition_variable changed;
    std::string lines;
    std::shared_ptr<const net::Descriptor> file;
    std::uint64_t dropped = 0;
    bool closing = false;
    bool closed = false;

    void write_until_closed() {
        std::string batch;
        std::unique_lock lock(mutex);
        while (changed.wait(lock, [this] { return closing || !lines.empty(); }), !lines.empty()) {
            batch.clear();
            batch.swap(lines);
            const auto destination = file;
            lock.unlock();
            const std::uint64_t lost = *destination ? count_lines(write_all(*destination, batch)) : 0;
            lock.lock();
            dropped += lost;
        }
        closed = true;
        changed.notify_all();
    }
};

net::Descriptor AccessLog::open(const std::string& path) {
    if (path.empty()) return {};
    const int file = path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : ::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    return net::Descriptor(net::checked(file, "cannot open the access log " + path));
}

AccessLog::AccessLog()
    : backlog_(std::make_shared<Backlog>()),
      writer_([backlog = backlog_] { backlog->write_until_closed(); }) {}

AccessLog::~AccessLog() {
    std::unique_lock lock(backlog_->mutex);
    backlog_->closing = true;
    backlog_->changed.notify_all();
    const bool closed =
        backlog_->changed.wait_for(lock, patience_at_exit, [this] { return backlog_->closed; });
    lock.unlock();
    closed ? writer_.join() : writer_.detach();
}

void AccessLog::write_to(net::Descriptor file) {
    auto shared = std::make_shared<const net::Descriptor>(std::move(file));
    const std::lock_guard lock(backlog_->mutex);
    backlog_->file.swap(shared);
}

void AccessLog::submit(std::string& lines) {
    {
        const std::lock_guard lock(backlog_->mutex);
        if (backlog_->lines.size() + lines.size() <= max_backlog_bytes) {
            backlog_->lines += lines;
        } else {
            backlog_->dropped += count_lines(lines);
        }
    }
    backlog_->changed.notify_all();
    lines.clear();
}

std::uint64_t AccessLog::dropped() const {
    const std::lock_guard lock(backlog_->mutex);
    return backlog_->dropped;
}

}  // namespace stopbank::gateway
