#pragma once

// One blocking connection to SQLite or PostgreSQL, for one thread at a time. Both take the same SQL, with
// parameters written $1, $2 and columns of the types BIGINT, TEXT and BYTEA.
//
// Statements are sent without waiting, so that many share one round trip. They run in the order sent, and a
// statement's handler runs at some time before `settle` returns; it may send more. After an Error, nothing
// but `roll_back` or destruction is allowed, and no more handlers run.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::store {

// Milliseconds since 1970 by the store's own clock, so that no two gateways' clocks are ever compared.
using Instant = std::int64_t;

inline constexpr Instant end_of_time = INT64_MAX;

constexpr std::int64_t milliseconds(Duration duration) {
    return std::chrono::ceil<std::chrono::milliseconds>(duration).count();
}

// Any bytes. Plain text must be UTF-8 without NUL.
struct Bytes {
    std::string_view bytes;
};

using Parameter = std::variant<std::int64_t, std::string_view, Bytes>;
using Parameters = std::initializer_list<Parameter>;

// NULL reads as zero and empty.
struct Cell {
    std::int64_t number = 0;
    std::string text;
};

using Row = std::vector<Cell>;

struct Rows : std::vector<Row> {
    using vector::vector;

    bool changed = false;  // whether an INSERT, UPDATE or DELETE found anything to do
};

// Names the store and the cause, and never a password or a parameter.
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// A commit that may or may not have happened.
struct CommitInDoubt : Error {
    using Error::Error;
};

// The words in braces that SQL may use where the two differ.
struct Dialect {
    std::string_view locked;       // {locked} ends a SELECT: locks its rows, and waits for them
    std::string_view skip_locked;  // {skip_locked} likewise, but passes over those that are locked
    std::string_view churned;      // {churned} ends a CREATE TABLE whose rows come and go quickly
    std::string_view tables;       // {tables} lists the tables, in a column `name`

    [[nodiscard]] std::string translate(std::string_view sql) const;
};

class Database {
public:
    using Handler = std::function<void(Rows&)>;

    virtual ~Database() = default;

    // On SQLite a transaction is alone among writers. On PostgreSQL each statement sees what was committed
    // before it began.
    virtual void begin() = 0;
    // As `begin`, but no two connections are in such a transaction at once.
    virtual void begin_alone() = 0;
    // Settles first. Once it returns, the transaction is on disk.
    virtual void commit() = 0;
    // False if the connection is lost, and must be replaced.
    virtual bool roll_back() = 0;

    // `sql` is a literal, since it is prepared once and found again by its address. A parameter has the same
    // type in every call.
    virtual void send(const char* sql, Parameters parameters, Handler handler) = 0;
    void send(const char* sql, Parameters parameters = {}) { send(sql, parameters, nullptr); }
    virtual void settle() = 0;
    // Settles both before and after, so nothing comes between what it reads and what is sent next.
    Rows query(const char* sql, Parameters parameters = {});

    // Until the next commit, a server that takes this long over a statement is not given up for lost.
    virtual void allow_silence(Duration /*time*/) {}

    [[nodiscard]] virtual Instant now() = 0;

    // Presence shows which processes are alive. `announce` makes a number present for as long as this
    // connection lasts, and first ends any earlier connection that announced it.
    virtual void announce(std::int64_t process) = 0;
    // In a transaction: those of the table of processes, other than `self`, that are not present. None of
    // them can return before the transaction has ended.
    [[nodiscard]] virtual Rows absent_processes(std::int64_t self) = 0;
    // How long a live process may be absent.
    [[nodiscard]] virtual Duration absence_allowed() const = 0;

    // Outside a transaction. Removes the copies of deleted data that it can.
    virtual void scrub() = 0;

    // For messages.
    [[nodiscard]] virtual const std::string& name() const = 0;
    [[noreturn]] void fail(std::string_view cause) const;

    const TimePoint opened_at = std::chrono::steady_clock::now();
};

// Connects to a postgres:// URL, or opens or creates a file, and brings the schema up to date.
// Another program's file, or a newer schema, is refused and left alone.
std::unique_ptr<Database> open(const std::string& location);

}  // namespace stopbank::store
