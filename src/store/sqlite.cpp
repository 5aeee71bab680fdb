#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <thread>
#include <unordered_map>

#include <fmt/core.h>
#include <sqlite3.h>

#include "net/descriptor.hpp"
#include "store/drivers.hpp"

namespace stopbank::store {
namespace {

using namespace std::chrono_literals;

constexpr Dialect sqlite_dialect{.tables = "SELECT name FROM sqlite_schema"};
constexpr mode_t this_user_alone = S_IRUSR | S_IWUSR;

// Another process shares the file during a takeover. SQLite's own pauses grow so long that a busy one would
// starve this one.
int wait_for_other_writer(void* /*context*/, int tries) {
    constexpr Duration pause = 250us;
    std::this_thread::sleep_for(pause);
    return static_cast<int>(tries * pause < 2s);
}

class Sqlite final : public Database {
public:
    explicit Sqlite(std::string path) : path_(std::move(path)) {
        // SQLite gives its other files the mode of this one, and reports any failure below.
        mknod(path_.c_str(), S_IFREG | this_user_alone, 0);
        const int result = sqlite3_open_v2(path_.c_str(), std::out_ptr(handle_),
                                           SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
        check(result);
        sqlite3_busy_handler(handle_.get(), wait_for_other_writer, nullptr);
        const Row tables = query("SELECT count(*), sum(name = 'stopbank_schema') FROM sqlite_schema")[0];
        if (tables[0].number > 0 && tables[1].number == 0) fail("the file is another program's database");
        // It may have been made by hand, or restored from a copy.
        for (const char* suffix : {"", "-wal"}) chmod((path_ + suffix).c_str(), this_user_alone);
        // Keys land all over their indexes, so a long log lets one copy of a page serve many commits.
        check(sqlite3_exec(handle_.get(),
                           "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
                           "PRAGMA wal_autocheckpoint = 8192; PRAGMA cache_size = -8192;"
                           "PRAGMA temp_store = MEMORY",
                           nullptr, nullptr, nullptr));
    }

    void begin() override { Database::send("BEGIN IMMEDIATE"); }
    void begin_alone() override { begin(); }

    void commit() override {
        try {
            Database::send("COMMIT");
        } catch (const Error& error) {
            // After these, the record of the commit is not in the log. After a failed sync it may be.
            if (failure_ == SQLITE_FULL || failure_ == SQLITE_IOERR_WRITE) throw;
            throw CommitInDoubt(error.what());
        }
    }

    bool roll_back() override {
        sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
        // A full disk may have room again once the log has been folded into the file.
        if (failure_ == SQLITE_FULL || failure_ == SQLITE_IOERR_WRITE) scrub();
        return true;
    }

    void send(const char* sql, Parameters parameters, Handler handler) override {
        Rows rows = run(prepared(sql), parameters);
        if (handler) handler(rows);
    }

    void settle() override {}

    Instant now() override { return std::chrono::system_clock::now().time_since_epoch() / 1ms; }

    // The kernel keeps a lock on one byte of a file beside the store, for exactly as long as its holder
    // lives.
    void announce(std::int64_t process) override {
        const std::string path = std::filesystem::canonical(path_).string() + "-alive";
        presence_ = net::Descriptor(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, this_user_alone));
        lock_byte(F_OFD_SETLK, process);
    }

    Rows absent_processes(std::int64_t self) override {
        Rows rows = query("SELECT id FROM stopbank_processes WHERE id <> $1", {self});
        std::erase_if(rows, [&](const Row& row) { return lock_byte(F_OFD_GETLK, row[0].number) != F_UNLCK; });
        return rows;
    }

    [[nodiscard]] Duration absence_allowed() const override { return {}; }

    // It does not wait for a reader, such as a backup, which only puts it off.
    void scrub() override {
        sqlite3_busy_handler(handle_.get(), nullptr, nullptr);
        sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
        sqlite3_busy_handler(handle_.get(), wait_for_other_writer, nullptr);
    }

    [[nodiscard]] const std::string& name() const override { return path_; }

private:
    using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

    int check(int result) {
        if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return result;
        failure_ = sqlite3_extended_errcode(handle_.get());
        fail(sqlite3_errmsg(handle_.get()));
    }

    sqlite3_stmt* prepared(const char* sql) {
        if (const auto known = statements_.find(sql); known != statements_.end()) return known->second.get();
        std::string text = sqlite_dialect.translate(sql);
        std::ranges::replace(text, '$', '?');
        sqlite3_stmt* statement = nullptr;
        check(sqlite3_prepare_v3(handle_.get(), text.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement,
                                 nullptr));
        statements_.emplace(sql, Statement(statement, sqlite3_finalize));
        return statement;
    }

    Rows run(sqlite3_stmt* statement, Parameters parameters) {
        const Statement in_use(statement, sqlite3_reset);
        for (int index = 0; const Parameter& parameter : parameters)
            check(bind(statement, ++index, parameter));
        Rows rows;
        while (check(sqlite3_step(statement)) == SQLITE_ROW) {
            Row& row = rows.emplace_back(sqlite3_column_count(statement));
            for (int column = 0; Cell& cell : row) read(statement, column++, cell);
        }
        rows.changed = sqlite3_changes(handle_.get()) > 0;
        return rows;
    }

    static int bind(sqlite3_stmt* statement, int index, const Parameter& parameter) {
        // A null pointer would bind NULL.
        const auto start = [](std::string_view view) { return view.empty() ? "" : view.data(); };
        if (const auto* text = std::get_if<std::string_view>(&parameter)) {
            return sqlite3_bind_text64(statement, index, start(*text), text->size(), nullptr, SQLITE_UTF8);
        }
        if (const auto* blob = std::get_if<Bytes>(&parameter)) {
            return sqlite3_bind_blob64(statement, index, start(blob->bytes), blob->bytes.size(), nullptr);
        }
        return sqlite3_bind_int64(statement, index, std::get<std::int64_t>(parameter));
    }

    static void read(sqlite3_stmt* statement, int column, Cell& cell) {
        if (sqlite3_column_type(statement, column) == SQLITE_INTEGER) {
            cell.number = sqlite3_column_int64(statement, column);
        } else if (const void* bytes = sqlite3_column_blob(statement, column)) {
            cell.text.assign(static_cast<const char*>(bytes), sqlite3_column_bytes(statement, column));
        }
    }

    int lock_byte(int command, std::int64_t offset) {
        struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
        if (fcntl(presence_.get(), command, &lock) != 0) {
            fail(fmt::format("cannot lock {}-alive: {}", path_, std::generic_category().message(errno)));
        }
        return lock.l_type;
    }

    std::string path_;
    net::Descriptor presence_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
    std::unordered_map<const char*, Statement> statements_;
    int failure_ = SQLITE_OK;  // the latest
};

}  // namespace

std::unique_ptr<Database> open_sqlite(const std::string& path) {
    return std::make_unique<Sqlite>(path);
}

}  // namespace stopbank::store
