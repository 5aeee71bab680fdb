#include "store/sqlite.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <stdexcept>

#include <fmt/core.h>
#include <sqlite3.h>

namespace stopbank::store {
namespace {

// Another process shares the file only during a takeover, and briefly.
constexpr int busy_milliseconds = 2000;

}  // namespace

Sqlite::Sqlite(std::string path) : path_(std::move(path)), handle_(nullptr, sqlite3_close) {
    // SQLite gives its other files the mode of this one, and reports any failure below.
    mknod(path_.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
    sqlite3* handle = nullptr;
    const int result = sqlite3_open_v2(path_.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(handle);
    check(result);
    sqlite3_busy_timeout(handle, busy_milliseconds);
}

void Sqlite::execute(const std::string& statements) {
    check(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Sqlite::number(const char* query) {
    Statement statement(*this, query);
    statement.step();
    return statement.number(0);
}

void Sqlite::fail(std::string_view cause) const {
    throw std::runtime_error(fmt::format("store {}: {}", path_, cause));
}

int Sqlite::check(int result) const {
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE)
        fail(sqlite3_errmsg(handle_.get()));
    return result;
}

Statement::Statement(Sqlite& database, const char* sql)
    : database_(database), handle_(nullptr, sqlite3_finalize) {
    sqlite3_stmt* handle = nullptr;
    database.check(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &handle, nullptr));
    handle_.reset(handle);
}

Statement& Statement::with(std::string_view text) {
    database_.check(sqlite3_bind_text64(handle_.get(), ++bound_, text.data(), text.size(), SQLITE_TRANSIENT,
                                        SQLITE_UTF8));
    return *this;
}

Statement& Statement::with(std::int64_t number) {
    database_.check(sqlite3_bind_int64(handle_.get(), ++bound_, number));
    return *this;
}

bool Statement::step() {
    return database_.check(sqlite3_step(handle_.get())) == SQLITE_ROW;
}

std::string_view Statement::text(int column) const {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column));
    return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

std::int64_t Statement::number(int column) const {
    return sqlite3_column_int64(handle_.get(), column);
}

}  // namespace stopbank::store
