#pragma once

// The records of jobs.
//
//     state                       `due` is when         the request
//     queued                      it expires            kept
//     delayed                     it is queued again    kept
//     held: claimed, never sent                         kept
//     running: may have been sent                       kept
//     failed, expired             the record goes       kept, for `retry`
//     unknown                     never                 kept, for `retry`
//     succeeded, cancelled        the record goes       erased
//
// Every change of state is counted in the same transaction, so a route's tally is never searched for.

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "store/transaction.hpp"

namespace stopbank::store {

enum class JobState : std::uint8_t {
    queued,
    delayed,
    held,
    running,
    succeeded,
    failed,
    expired,
    cancelled,
    unknown
};

inline constexpr auto job_state_names = std::to_array<std::string_view>(
    {"queued", "delayed", "held", "running", "succeeded", "failed", "expired", "cancelled", "unknown"});

constexpr std::string_view name(JobState state) {
    return job_state_names[std::to_underlying(state)];
}

// jobs.cpp: a job's way. Except for `waiting_tenants`, these do not wait, and what they are given must last
// until the transaction has settled.

struct NewJob {
    std::string id;  // later ones sort later
    std::string route;
    std::string upstream;
    std::string host;
    bool authenticated = false;
    std::string tenant;        // a digest
    std::int64_t urgency = 0;  // the lowest goes first
    bool safe = false;
    Duration patience{};  // until it expires
    Duration keep{};
    std::string summary;
    std::string key_name;  // as the upstream gets it
    std::string key_slot;  // of the key that it pins, if any
    std::string key_owner;
    std::string reader_fields;
    std::string reader;  // a digest of those fields' values
    std::string request;
};

void add_job(Transaction& transaction, const NewJob& job);

struct ClaimedJob {
    std::string id;
    std::string tenant;
    std::int64_t attempts = 0;  // before this one
    bool repeatable = false;
    bool anonymous = false;  // known to have been accepted without `auth`
    std::string request;
};

struct JobWish {
    std::string route;
    Claim claim;
    bool as_running = false;  // or else held
    bool repeatable = false;  // the route lets any request be sent twice
    std::int64_t max_attempts = 0;
};

// The tenants that have queued jobs, in a circle that starts after `cursor`. Waits.
std::vector<std::string> waiting_tenants(Transaction& transaction, std::string_view route,
                                         std::string_view cursor, std::int64_t most);
// Adds up to `most` of the tenant's jobs to `claimed`, for as long as `bytes_left`, which they use, is
// positive.
void claim_jobs(Transaction& transaction, const JobWish& wish, const std::string& tenant, std::int64_t most,
                std::int64_t& bytes_left, std::vector<ClaimedJob>& claimed);
// From held to running, if the claim still stands.
void start_job(Transaction& transaction, std::string_view id, Claim claim, bool& started);

struct JobEnd {
    JobState state = JobState::queued;
    std::int64_t attempts = 0;
    Duration delay{};
    std::int64_t status = 0;
    std::string note;  // plain text
    std::string reply;
};

// It also ends a job that became unknown when this process was given up for dead, unless an operator has
// acted.
void end_job(Transaction& transaction, const std::string& route, const ClaimedJob& job, Claim claim,
             const JobEnd& end, bool& recorded);

// job_upkeep.cpp: what happens to jobs that nobody is delivering. These wait.

// For a claim whose commit was in doubt: none of its jobs was sent.
void return_jobs(Transaction& transaction, Claim claim);
// Also takes over the process's share of the tallies.
void orphan_jobs(Transaction& transaction, std::int64_t dead_process);

// How many jobs each tenant has queued.
using Census = std::map<std::string, std::int64_t, std::less<>>;

struct RouteSurvey {
    std::string route;
    Tally tally;
    std::optional<Duration> oldest;  // of the queued jobs
    std::optional<Census> census;    // if one was taken
};

std::vector<RouteSurvey> survey_jobs(Transaction& transaction);
// Of `most` tenants at most. It reads the whole line.
Census take_census(Transaction& transaction, std::string_view route, std::int64_t most);

struct Swept {
    std::int64_t expired = 0;
    bool more = false;
};

// Queues the delayed jobs whose time has come, and expires the queued ones.
Swept sweep_jobs(Transaction& transaction, const std::string& route);
// Whether more may be left.
bool purge_jobs(Transaction& transaction, const std::string& route);

// job_strays.cpp: the jobs of a route that no gateway has any more. These wait.

using RouteNames = std::set<std::string, std::less<>>;

// The routes whose jobs the process delivers, in place of those that it named before.
void declare_lines(Transaction& transaction, std::int64_t process, RouteNames routes);
bool has_line(Transaction& transaction, std::string_view route);

// A place in a route's line.
struct LinePlace {
    std::string tenant;
    std::int64_t urgency = 0;
    std::string id;
};

struct StrayJob {
    std::string_view request;   // its start
    std::string_view upstream;  // empty if unknown
    bool authenticated = false;
};

// Gives a job's new route, or null.
using Rerouting = std::function<const std::string*(const StrayJob&)>;

// Moves some of the jobs that are queued after `place`, and advances it; at the end, back to the start.
// Says whether any was moved and more may be left.
bool reroute_jobs(Transaction& transaction, const std::string& route, LinePlace& place,
                  const Rerouting& rerouting);

// job_views.cpp: for callers and operators.

struct JobView {
    std::string id;
    std::string route;
    JobState state = JobState::queued;
    std::int64_t attempts = 0;
    Instant created = 0;
    Instant started = 0;  // its first attempt; 0 is not yet
    Instant ended = 0;
    std::int64_t status = 0;
    std::string note;
    std::string summary;
    std::string key_name;
    std::string reader_fields;
    std::string reader;
    std::string host;
    bool authenticated = false;
    std::string reply;  // only from `find_job`
};

// Does not wait.
void find_job(Transaction& transaction, std::string_view id, std::optional<JobView>& job);
// Those that are due first. An empty route is any.
std::vector<JobView> list_jobs(Transaction& transaction, JobState state, std::string_view route,
                               std::int64_t most);

enum class Repair : std::uint8_t { retry, cancel };

// False if there is no such job, or its state does not allow it. Waits.
bool repair_job(Transaction& transaction, std::string_view id, Repair repair);

// What the files share.

// Small enough that the requests which share a commit with it hardly notice.
inline constexpr std::int64_t sweep_batch = 500;

JobState job_state_named(std::string_view name);
void count_change(Transaction& transaction, const std::string& route, std::int64_t bytes, JobState from,
                  JobState to);
// For a job that is locked, or claimed. `note` replaces the job's own unless it is empty.
void move_job(Transaction& transaction, std::string_view id, JobState to, std::string_view note);

}  // namespace stopbank::store
