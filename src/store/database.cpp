#include "store/database.hpp"

#include <fmt/format.h>

#include "store/drivers.hpp"

namespace stopbank::store {

std::string Dialect::translate(std::string_view sql) const {
    return fmt::format(fmt::runtime(sql), fmt::arg("locked", locked), fmt::arg("skip_locked", skip_locked),
                       fmt::arg("churned", churned), fmt::arg("tables", tables));
}

Rows Database::query(const char* sql, Parameters parameters) {
    settle();
    Rows result;
    send(sql, parameters, [&](Rows& rows) { result = std::move(rows); });
    settle();
    return result;
}

void Database::fail(std::string_view cause) const {
    throw Error(fmt::format("store {}: {}", name(), cause));
}

std::unique_ptr<Database> open(const std::string& location) {
    const bool is_url = location.starts_with("postgres://") || location.starts_with("postgresql://");
    auto database = is_url ? open_postgres(location) : open_sqlite(location);
    migrate(*database);
    return database;
}

}  // namespace stopbank::store
