#pragma once

// The little of SQLite that the store uses. Failures throw std::runtime_error, naming the file.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace stopbank::store {

class Sqlite {
public:
    // Creates the file if need be, readable by this user alone.
    explicit Sqlite(std::string path);

    void execute(const std::string& statements);
    [[nodiscard]] std::int64_t number(const char* query);
    [[noreturn]] void fail(std::string_view cause) const;

private:
    friend class Statement;
    int check(int result) const;

    std::string path_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Statement {
public:
    Statement(Sqlite& database, const char* sql);

    // Binds the next parameter.
    Statement& with(std::string_view text);
    Statement& with(std::int64_t number);

    // Whether there is another row.
    bool step();
    [[nodiscard]] std::string_view text(int column) const;
    [[nodiscard]] std::int64_t number(int column) const;

private:
    Sqlite& database_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
    int bound_ = 0;
};

}  // namespace stopbank::store
