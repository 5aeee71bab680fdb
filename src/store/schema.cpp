#include <array>

#include <fmt/core.h>

#include "store/drivers.hpp"

namespace stopbank::store {
namespace {

// A store's version is how many of these it has had. Add to the end, and never change a released one.
// The process before a takeover goes on with the new schema, so an INSERT names its columns.
constexpr std::array migrations = {
    "CREATE TABLE stopbank_flags (name TEXT PRIMARY KEY, enabled BIGINT NOT NULL)",

    // Those that may hold claims.
    "CREATE TABLE stopbank_processes (id BIGINT PRIMARY KEY)",

    // `slot` is a digest of the route and the key. The states are in keys.cpp.
    R"(CREATE TABLE stopbank_keys (
        slot BYTEA NOT NULL, owner BYTEA NOT NULL, payload BYTEA NOT NULL, state TEXT NOT NULL,
        holder BIGINT NOT NULL, fence BIGINT NOT NULL, created BIGINT NOT NULL, keep BIGINT NOT NULL,
        expires BIGINT NOT NULL, route TEXT NOT NULL, name TEXT NOT NULL, summary BYTEA NOT NULL, reply BYTEA,
        PRIMARY KEY (slot, owner)) {churned})",
    "CREATE UNIQUE INDEX stopbank_keys_by_payload ON stopbank_keys (slot, payload)",
    "CREATE INDEX stopbank_keys_by_state ON stopbank_keys (state, expires)",

    // The states, and what `due` means in each, are in jobs.hpp.
    R"(CREATE TABLE stopbank_jobs (
        id BYTEA PRIMARY KEY, route TEXT NOT NULL, tenant BYTEA NOT NULL, urgency BIGINT NOT NULL,
        state TEXT NOT NULL, due BIGINT NOT NULL, holder BIGINT NOT NULL DEFAULT 0,
        fence BIGINT NOT NULL DEFAULT 0, safe BIGINT NOT NULL, repeatable BIGINT NOT NULL DEFAULT 0,
        attempts BIGINT NOT NULL DEFAULT 0, created BIGINT NOT NULL,
        started BIGINT NOT NULL DEFAULT 0, ended BIGINT NOT NULL DEFAULT 0,
        patience BIGINT NOT NULL, expires BIGINT NOT NULL,
        keep BIGINT NOT NULL, bytes BIGINT NOT NULL, status BIGINT NOT NULL DEFAULT 0,
        note TEXT NOT NULL DEFAULT '', summary BYTEA NOT NULL, key_name TEXT NOT NULL,
        key_slot BYTEA NOT NULL, key_owner BYTEA NOT NULL, reader_fields TEXT NOT NULL, reader BYTEA NOT NULL,
        request BYTEA, reply BYTEA) {churned})",
    "CREATE INDEX stopbank_jobs_in_line ON stopbank_jobs (route, tenant, urgency, id) WHERE state = 'queued'",
    "CREATE INDEX stopbank_jobs_by_state ON stopbank_jobs (state, route, due)",

    // What each process has added to and taken from a route's backlog. No two write to one row.
    R"(CREATE TABLE stopbank_backlogs (
        route TEXT NOT NULL, process BIGINT NOT NULL, waiting BIGINT NOT NULL, running BIGINT NOT NULL,
        unknown BIGINT NOT NULL, bytes BIGINT NOT NULL, completed BIGINT NOT NULL,
        PRIMARY KEY (route, process)) {churned})",

    // What the text columns hold is in policy/fleet_terms.hpp.
    R"(CREATE TABLE stopbank_fleets (
        name TEXT PRIMARY KEY, round BIGINT NOT NULL DEFAULT 0, allocator BIGINT NOT NULL DEFAULT 0,
        began BIGINT NOT NULL DEFAULT 0, pools TEXT NOT NULL DEFAULT '') {churned})",
    R"(CREATE TABLE stopbank_members (
        fleet TEXT NOT NULL, member BIGINT NOT NULL, beat BIGINT NOT NULL, report TEXT NOT NULL,
        entry TEXT NOT NULL DEFAULT '', PRIMARY KEY (fleet, member)) {churned})",

    // What finds a key again once its request has another route. Older records have no host.
    "ALTER TABLE stopbank_keys ADD COLUMN host BYTEA",
    "CREATE UNIQUE INDEX stopbank_keys_by_request ON stopbank_keys (name, payload, host)",

    // The same for a job. Older ones have none of these.
    "ALTER TABLE stopbank_jobs ADD COLUMN host BYTEA",
    "ALTER TABLE stopbank_jobs ADD COLUMN upstream TEXT",
    "ALTER TABLE stopbank_jobs ADD COLUMN authenticated BIGINT",
    // The routes whose jobs each process delivers.
    "CREATE TABLE stopbank_lines (process BIGINT NOT NULL, route TEXT NOT NULL, PRIMARY KEY (process, "
    "route))",
    "CREATE INDEX stopbank_lines_by_route ON stopbank_lines (route)",
};

// Building an index over a day of records.
constexpr Duration longest_migration = std::chrono::minutes(30);

}  // namespace

void migrate(Database& database) {
    database.begin_alone();
    if (database.query("SELECT name FROM ({tables}) AS tables WHERE name = 'stopbank_schema'").empty()) {
        database.send("CREATE TABLE stopbank_schema (version BIGINT NOT NULL)");
        database.send("INSERT INTO stopbank_schema VALUES (0)");
    }
    const std::int64_t version = database.query("SELECT max(version) FROM stopbank_schema")[0][0].number;
    const std::int64_t known = std::ssize(migrations);
    if (version > known) {
        database.fail(
            fmt::format("a newer Stopbank wrote it (schema {}; this one knows {})", version, known));
    }
    if (version < known) database.allow_silence(longest_migration);
    for (std::int64_t next = version; next < known; ++next) database.send(migrations.at(next));
    if (version < known) database.send("UPDATE stopbank_schema SET version = $1", {known});
    database.commit();
}

}  // namespace stopbank::store
