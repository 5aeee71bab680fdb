#include "store/jobs.hpp"

namespace stopbank::store {
namespace {

// Holds the caller's identity, the target and the host, unless they are outlandish.
constexpr std::int64_t request_start_bytes = 16'384;

}  // namespace

// It writes nothing while nothing has changed.
void declare_lines(Transaction& transaction, std::int64_t process, RouteNames routes) {
    Database& database = transaction.database;
    for (const Row& row : database.query("SELECT route FROM stopbank_lines WHERE process = $1", {process})) {
        if (routes.erase(row[0].text) == 0)
            database.send("DELETE FROM stopbank_lines WHERE process = $1 AND route = $2",
                          {process, row[0].text});
    }
    for (const std::string& route : routes)
        database.send("INSERT INTO stopbank_lines (process, route) VALUES ($1, $2)", {process, route});
}

bool has_line(Transaction& transaction, std::string_view route) {
    return !transaction.database.query("SELECT 1 FROM stopbank_lines WHERE route = $1 LIMIT 1", {route})
                .empty();
}

// The jobs are not locked as they are read, since most may have nowhere to go.
bool reroute_jobs(Transaction& transaction, const std::string& route, LinePlace& place,
                  const Rerouting& rerouting) {
    const Rows rows = transaction.database.query(
        R"(SELECT tenant, urgency, id, bytes, substr(request, 1, CAST($6 AS INTEGER)), upstream, authenticated
           FROM stopbank_jobs WHERE state = 'queued' AND route = $1 AND (tenant, urgency, id) > ($2, $3, $4)
           ORDER BY tenant, urgency, id LIMIT $5)",
        {route, Bytes{place.tenant}, place.urgency, Bytes{place.id}, sweep_batch, request_start_bytes});
    bool moved = false;
    for (const Row& row : rows) {
        const std::string* new_route = rerouting({row[4].text, row[5].text, row[6].number != 0});
        if (new_route == nullptr) continue;
        // The concatenations leave the planner only the index of ids.
        transaction.database.send(
            "UPDATE stopbank_jobs SET route = $3 WHERE id = $1 AND route || '' = $2 AND state || '' = "
            "'queued'",
            {Bytes{row[2].text}, route, *new_route}, [&, new_route](Rows& result) {
                if (!result.changed) return;
                moved = true;
                transaction.changes[route] += {.waiting = -1, .bytes = -row[3].number};
                transaction.changes[*new_route] += {.waiting = 1, .bytes = row[3].number};
            });
    }
    transaction.database.settle();
    const bool more = std::ssize(rows) == sweep_batch;
    place = more ? LinePlace{rows.back()[0].text, rows.back()[1].number, rows.back()[2].text} : LinePlace();
    return moved && more;
}

}  // namespace stopbank::store
