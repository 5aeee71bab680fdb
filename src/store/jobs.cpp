#include "store/jobs.hpp"

#include <algorithm>

namespace stopbank::store {
namespace {

using enum JobState;

Tally tally_of(JobState state, std::int64_t sign, std::int64_t bytes) {
    if (state == queued || state == delayed) return {.waiting = sign, .bytes = sign * bytes};
    if (state == held || state == running) return {.running = sign, .bytes = sign * bytes};
    return {.unknown = state == unknown ? sign : 0};
}

bool has_ended(JobState state) {
    return state > running;
}

bool can_never_run(JobState state) {
    return state == succeeded || state == cancelled;
}

// Seeks from each tenant to the next, so it takes no longer for a long line.
void add_tenants_after(Transaction& transaction, std::string_view route, std::string_view cursor,
                       std::int64_t most, Rows& found) {
    transaction.database.send(
        R"(WITH RECURSIVE seen (tenant, number) AS (
               SELECT $2, CAST(0 AS BIGINT) UNION ALL
               SELECT (SELECT j.tenant FROM stopbank_jobs j WHERE state = 'queued' AND route = $1
                       AND j.tenant > seen.tenant ORDER BY j.tenant LIMIT 1), number + 1
               FROM seen WHERE tenant IS NOT NULL AND number < $3)
           SELECT tenant FROM seen WHERE number > 0 AND tenant IS NOT NULL)",
        {route, Bytes{cursor}, most}, [&](Rows& rows) { found = std::move(rows); });
}

// Recovery leaves the holder's number negated, so `holder` tells which state the job is found in.
void end_from(Transaction& transaction, const std::string& route, const ClaimedJob& job, Claim claim,
              const JobEnd& end, JobState from, bool& recorded) {
    transaction.database.send(
        R"(UPDATE stopbank_jobs SET holder = 0, state = $4, attempts = $5, note = $7,
               due = CASE $4 WHEN 'queued' THEN expires WHEN 'delayed' THEN $10 WHEN 'unknown' THEN $12
                     ELSE $10 + keep END,
               started = CASE WHEN $5 = 0 THEN 0 ELSE started END, ended = $9,
               status = CASE WHEN $4 = 'queued' THEN status ELSE $6 END, reply = $8,
               request = CASE WHEN $11 = 0 THEN request END
           WHERE id = $1 AND holder = $2 AND fence = $3)",
        {Bytes{job.id}, from == unknown ? -claim.holder : claim.holder, claim.fence, name(end.state),
         end.attempts, end.status, end.note, Bytes{end.reply}, has_ended(end.state) ? transaction.now : 0,
         transaction.now + milliseconds(end.delay), can_never_run(end.state), end_of_time},
        [&, claim, from](Rows& rows) {
            recorded = rows.changed;
            if (recorded) {
                count_change(transaction, route, std::ssize(job.request), from, end.state);
                transaction.changes[route].completed += has_ended(end.state) ? 1 : 0;
            } else if (from != unknown) {
                end_from(transaction, route, job, claim, end, unknown, recorded);
            }
        });
}

}  // namespace

JobState job_state_named(std::string_view name) {
    return static_cast<JobState>(std::ranges::find(job_state_names, name) - job_state_names.begin());
}

void count_change(Transaction& transaction, const std::string& route, std::int64_t bytes, JobState from,
                  JobState to) {
    (transaction.changes[route] += tally_of(from, -1, bytes)) += tally_of(to, 1, bytes);
    transaction.erased_secrets |= can_never_run(to);
}

void move_job(Transaction& transaction, std::string_view id, JobState to, std::string_view note) {
    transaction.database.send(
        R"(UPDATE stopbank_jobs SET state = $2, ended = $4, note = CASE WHEN $3 = '' THEN note ELSE $3 END,
               holder = CASE WHEN $2 = 'unknown' THEN -holder ELSE 0 END,
               due = CASE $2 WHEN 'queued' THEN expires WHEN 'unknown' THEN $6 ELSE $4 + keep END,
               request = CASE WHEN $5 = 0 THEN request END
           WHERE id = $1)",
        {Bytes{id}, name(to), note, has_ended(to) ? transaction.now : 0, can_never_run(to), end_of_time});
}

void add_job(Transaction& transaction, const NewJob& job) {
    transaction.database.send(
        R"(INSERT INTO stopbank_jobs (id, route, tenant, urgency, state, safe, created, patience, due, expires, keep,
               bytes, summary, key_name, key_slot, key_owner, reader_fields, reader, request, host, upstream,
               authenticated)
           VALUES ($1, $2, $3, $4, 'queued', $5, $6, $7, $6 + $7, $6 + $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
               $17, $18, $19))",
        {Bytes{job.id}, job.route, Bytes{job.tenant}, job.urgency, job.safe, transaction.now,
         milliseconds(job.patience), milliseconds(job.keep), std::ssize(job.request), Bytes{job.summary},
         job.key_name, Bytes{job.key_slot}, Bytes{job.key_owner}, job.reader_fields, Bytes{job.reader},
         Bytes{job.request}, Bytes{job.host}, job.upstream, job.authenticated});
    transaction.changes[job.route] += tally_of(queued, 1, std::ssize(job.request));
}

std::vector<std::string> waiting_tenants(Transaction& transaction, std::string_view route,
                                         std::string_view cursor, std::int64_t most) {
    std::array<Rows, 2> arcs;
    add_tenants_after(transaction, route, cursor, most, arcs[0]);
    add_tenants_after(transaction, route, "", most, arcs[1]);
    transaction.database.settle();
    std::erase_if(arcs[1], [&](const Row& row) { return row[0].text > cursor; });
    std::vector<std::string> tenants;
    for (Rows& arc : arcs) {
        for (Row& row : arc) {
            if (std::ssize(tenants) < most) tenants.push_back(std::move(row[0].text));
        }
    }
    return tenants;
}

// The requests are read only for the jobs that are taken, so that a run of large ones cannot fill the memory.
void claim_jobs(Transaction& transaction, const JobWish& wish, const std::string& tenant, std::int64_t most,
                std::int64_t& bytes_left, std::vector<ClaimedJob>& claimed) {
    transaction.database.send(
        R"(SELECT id, attempts, safe, bytes, coalesce(authenticated, 1) FROM stopbank_jobs
           WHERE state = 'queued' AND route = $1 AND tenant = $2 AND expires > $3
           ORDER BY urgency, id LIMIT $4 {skip_locked})",
        {wish.route, Bytes{tenant}, transaction.now, most}, [&, tenant](Rows& rows) {
            for (Row& row : rows) {
                if (bytes_left <= 0) return;
                bytes_left -= row[3].number;
                const ClaimedJob& job = claimed.emplace_back(
                    ClaimedJob{std::move(row[0].text), tenant, row[1].number,
                               wish.repeatable || row[2].number != 0, row[4].number == 0});
                transaction.database.send(
                    R"(UPDATE stopbank_jobs SET state = $2, holder = $3, fence = $4, repeatable = $5,
                           attempts = attempts + $6, started = CASE WHEN started = 0 THEN $6 * $7 ELSE started END
                       WHERE id = $1 RETURNING request)",
                    {Bytes{job.id}, name(wish.as_running ? running : held), wish.claim.holder,
                     wish.claim.fence, job.repeatable && job.attempts + 1 < wish.max_attempts,
                     wish.as_running, transaction.now},
                    [&claimed, index = claimed.size() - 1](Rows& taken) {
                        claimed[index].request = std::move(taken.at(0)[0].text);
                    });
                count_change(transaction, wish.route, 0, queued, running);
            }
        });
}

void start_job(Transaction& transaction, std::string_view id, Claim claim, bool& started) {
    transaction.database.send(R"(UPDATE stopbank_jobs SET state = 'running', attempts = attempts + 1,
                                     started = CASE WHEN started = 0 THEN $4 ELSE started END
                                 WHERE id = $1 AND holder = $2 AND fence = $3)",
                              {Bytes{id}, claim.holder, claim.fence, transaction.now},
                              [&](Rows& rows) { started = rows.changed; });
}

void end_job(Transaction& transaction, const std::string& route, const ClaimedJob& job, Claim claim,
             const JobEnd& end, bool& recorded) {
    end_from(transaction, route, job, claim, end, running, recorded);
}

}  // namespace stopbank::store
