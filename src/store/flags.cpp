#include "store/flags.hpp"

namespace stopbank::store {

FlagValues read_flags(Database& database) {
    FlagValues values;
    database.send("SELECT name, enabled FROM stopbank_flags", {}, [&](Rows& rows) {
        for (const Row& row : rows) values.emplace(row[0].text, row[1].number != 0);
    });
    database.settle();
    return values;
}

void write_flag(Database& database, std::string_view name, std::optional<bool> enabled) {
    if (!enabled) return database.send("DELETE FROM stopbank_flags WHERE name = $1", {name});
    database.send(
        "INSERT INTO stopbank_flags (name, enabled) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET enabled "
        "= $2",
        {name, *enabled ? 1 : 0});
}

}  // namespace stopbank::store
