#include "store/jobs.hpp"
#include "store/keys.hpp"

namespace stopbank::store {
namespace {

using enum JobState;

Rows claimed_by(Transaction& transaction, std::int64_t process) {
    return transaction.database.query(R"(SELECT id, route, state, bytes, repeatable, fence FROM stopbank_jobs
                                         WHERE state IN ('held', 'running') AND holder = $1 {locked})",
                                      {process});
}

Rows due(Transaction& transaction, const std::string& route, JobState state) {
    return transaction.database.query(R"(SELECT id, bytes, key_slot, key_owner FROM stopbank_jobs
                                         WHERE state = $1 AND route = $2 AND due <= $3 LIMIT $4 {skip_locked})",
                                      {name(state), route, transaction.now, sweep_batch});
}

Tally tally_in(const Row& row) {
    return {row[1].number, row[2].number, row[3].number, row[4].number, row[5].number};
}

}  // namespace

void return_jobs(Transaction& transaction, Claim claim) {
    for (const Row& row : claimed_by(transaction, claim.holder)) {
        if (row[5].number != claim.fence) continue;
        if (row[2].text == name(running)) {
            transaction.database.send(R"(UPDATE stopbank_jobs SET attempts = attempts - 1,
                                         started = CASE WHEN attempts = 1 THEN 0 ELSE started END WHERE id = $1)",
                                      {Bytes{row[0].text}});
        }
        move_job(transaction, row[0].text, queued, "");
        count_change(transaction, row[1].text, row[3].number, running, queued);
    }
}

void orphan_jobs(Transaction& transaction, std::int64_t dead_process) {
    for (const Row& row : claimed_by(transaction, dead_process)) {
        const bool sent = row[2].text == name(running);
        const JobState to = sent && row[4].number == 0 ? unknown : queued;
        move_job(transaction, row[0].text, to, sent ? "its gateway stopped during an attempt" : "");
        count_change(transaction, row[1].text, row[3].number, running, to);
    }
    for (const Row& row : transaction.database.query(R"(DELETE FROM stopbank_backlogs WHERE process = $1
            RETURNING route, waiting, running, unknown, bytes, completed)",
                                                     {dead_process})) {
        transaction.changes[row[0].text] += tally_in(row);
    }
}

std::vector<RouteSurvey> survey_jobs(Transaction& transaction) {
    std::vector<RouteSurvey> surveys;
    for (const Row& row : transaction.database.query(R"(
            SELECT route, CAST(sum(waiting) AS BIGINT), CAST(sum(running) AS BIGINT), CAST(sum(unknown) AS BIGINT),
                CAST(sum(bytes) AS BIGINT), CAST(sum(completed) AS BIGINT),
                (SELECT expires - patience FROM stopbank_jobs j
                 WHERE state = 'queued' AND j.route = b.route ORDER BY due LIMIT 1)
            FROM stopbank_backlogs b GROUP BY route)")) {
        RouteSurvey& survey = surveys.emplace_back(RouteSurvey{row[0].text, tally_in(row)});
        if (const Instant since = row[6].number; since != 0) {
            survey.oldest = std::chrono::milliseconds(std::max<Instant>(transaction.now - since, 0));
        }
        // What this very transaction has done is in the table of jobs, and not yet in the tallies.
        if (const auto change = transaction.changes.find(survey.route); change != transaction.changes.end()) {
            survey.tally += change->second;
        }
    }
    return surveys;
}

Census take_census(Transaction& transaction, std::string_view route, std::int64_t most) {
    Census census;
    for (Row& row : transaction.database.query(R"(SELECT tenant, count(*) FROM stopbank_jobs
            WHERE state = 'queued' AND route = $1 GROUP BY tenant ORDER BY tenant LIMIT $2)",
                                               {route, most})) {
        census.emplace(std::move(row[0].text), row[1].number);
    }
    return census;
}

Swept sweep_jobs(Transaction& transaction, const std::string& route) {
    const Rows rested = due(transaction, route, delayed);
    for (const Row& row : rested) move_job(transaction, row[0].text, queued, "");
    const Rows stale = due(transaction, route, queued);
    for (const Row& row : stale) {
        move_job(transaction, row[0].text, expired, "");
        count_change(transaction, route, row[1].number, queued, expired);
    }
    return {std::ssize(stale), std::ssize(rested) == sweep_batch || std::ssize(stale) == sweep_batch};
}

bool purge_jobs(Transaction& transaction, const std::string& route) {
    bool more = false;
    for (const JobState state : {succeeded, failed, expired, cancelled}) {
        const Rows rows = due(transaction, route, state);
        for (const Row& row : rows) {
            transaction.database.send("DELETE FROM stopbank_jobs WHERE id = $1", {Bytes{row[0].text}});
            if (!row[2].text.empty()) unpin_key(transaction, row[2].text, row[3].text);
            transaction.erased_secrets = true;
        }
        more |= std::ssize(rows) == sweep_batch;
    }
    return more;
}

}  // namespace stopbank::store
