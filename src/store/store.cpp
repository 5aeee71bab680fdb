#include "store/store.hpp"

#include <array>

#include <fmt/core.h>

namespace stopbank::store {
namespace {

constexpr std::int64_t application_id = 0x5342'4e4b;  // "SBNK"

// A store's version is how many of these it has had. Add to the end, and never change a released one.
constexpr std::array migrations = {
    "CREATE TABLE flags (name TEXT PRIMARY KEY, enabled INTEGER NOT NULL)",
};

}  // namespace

Store::Store(const std::string& path) : database_(path) {
    database_.execute("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
    const bool empty = database_.number("SELECT count(*) FROM sqlite_schema") == 0;
    if (!empty && database_.number("PRAGMA application_id") != application_id) {
        database_.fail("the file is another program's database");
    }
    const auto version = empty ? 0 : static_cast<std::size_t>(database_.number("PRAGMA user_version"));
    if (version > migrations.size()) {
        database_.fail(fmt::format("a newer Stopbank wrote it (schema {}; this one knows {})", version,
                                   migrations.size()));
    }
    for (std::size_t next = version; next < migrations.size(); ++next) database_.execute(migrations[next]);
    database_.execute(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT; PRAGMA journal_mode = WAL",
                    application_id, migrations.size()));
}

FlagValues Store::flags() {
    FlagValues values;
    for (Statement rows(database_, "SELECT name, enabled FROM flags"); rows.step();) {
        values.emplace(rows.text(0), rows.number(1) != 0);
    }
    return values;
}

void Store::set_flag(std::string_view name, std::optional<bool> enabled) {
    if (enabled) {
        Statement(database_, "INSERT OR REPLACE INTO flags VALUES (?, ?)")
            .with(name)
            .with(*enabled ? 1 : 0)
            .step();
    } else {
        Statement(database_, "DELETE FROM flags WHERE name = ?").with(name).step();
    }
}

}  // namespace stopbank::store
