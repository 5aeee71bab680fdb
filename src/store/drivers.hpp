#pragma once

// The parts of `open`.

#include "store/database.hpp"

namespace stopbank::store {

std::unique_ptr<Database> open_sqlite(const std::string& path);
std::unique_ptr<Database> open_postgres(const std::string& url);

void migrate(Database& database);

}  // namespace stopbank::store
