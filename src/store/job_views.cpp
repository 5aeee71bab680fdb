#include "store/jobs.hpp"

namespace stopbank::store {
namespace {

using enum JobState;

#define STOPBANK_JOB_COLUMNS                                                                                \
    "id, route, state, attempts, created, started, ended, status, note, summary, key_name, reader_fields, " \
    "reader, host, authenticated"

JobView view_of(Row& row) {
    const auto text = [&](std::size_t column) { return std::move(row[column].text); };
    return {text(0),       text(1),       job_state_named(row[2].text),
            row[3].number, row[4].number, row[5].number,
            row[6].number, row[7].number, text(8),
            text(9),       text(10),      text(11),
            text(12),      text(13),      row[14].number != 0,
            text(15)};
}

bool allows(JobState state, Repair repair) {
    if (repair == Repair::retry) return state == failed || state == expired || state == unknown;
    return state != running && state != succeeded && state != cancelled;
}

}  // namespace

void find_job(Transaction& transaction, std::string_view id, std::optional<JobView>& job) {
    transaction.database.send("SELECT " STOPBANK_JOB_COLUMNS ", reply FROM stopbank_jobs WHERE id = $1",
                              {Bytes{id}}, [&](Rows& rows) {
                                  if (!rows.empty()) job = view_of(rows.front());
                              });
}

std::vector<JobView> list_jobs(Transaction& transaction, JobState state, std::string_view route,
                               std::int64_t most) {
    Rows rows = route.empty()
                    ? transaction.database.query(
                          "SELECT " STOPBANK_JOB_COLUMNS
                          ", NULL FROM stopbank_jobs WHERE state = $1 ORDER BY route, due LIMIT $2",
                          {name(state), most})
                    : transaction.database.query(
                          "SELECT " STOPBANK_JOB_COLUMNS
                          ", NULL FROM stopbank_jobs WHERE state = $1 AND route = $3 ORDER BY due LIMIT $2",
                          {name(state), most, route});
    std::vector<JobView> jobs;
    for (Row& row : rows) jobs.push_back(view_of(row));
    return jobs;
}

// Cancelling a held job ends its claim, so its holder finds that it may not send it.
bool repair_job(Transaction& transaction, std::string_view id, Repair repair) {
    const Rows rows = transaction.database.query(
        "SELECT route, state, bytes FROM stopbank_jobs WHERE id = $1 {locked}", {Bytes{id}});
    if (rows.empty()) return false;
    const JobState from = job_state_named(rows[0][1].text);
    if (!allows(from, repair)) return false;
    if (repair == Repair::retry) {
        transaction.database.send(
            R"(UPDATE stopbank_jobs SET attempts = 0, started = 0, status = 0, reply = NULL,
                                     expires = $2 + patience WHERE id = $1)",
            {Bytes{id}, transaction.now});
    }
    const JobState to = repair == Repair::retry ? queued : cancelled;
    move_job(transaction, id, to,
             to == queued      ? "retried by an operator"
             : from == unknown ? "cancelled by an operator, after an attempt whose outcome is unknown"
                               : "cancelled by an operator");
    count_change(transaction, rows[0][0].text, rows[0][2].number, from, to);
    return true;
}

}  // namespace stopbank::store
