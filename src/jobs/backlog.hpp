#pragma once

// What is known of one route's backlog, and whether it has room. The store is surveyed ten times a second,
// which covers every gateway that shares it; between surveys this process adds what it has admitted itself.
// Any thread may call. Time is an argument.

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "config/config.hpp"
#include "jobs/shares.hpp"

namespace stopbank::jobs {

// How many jobs a second are completed while others wait. With none waiting, the rate shows only demand.
class CompletionRate {
public:
    void observe(double completed, Duration period, bool backlogged, Duration horizon, TimePoint now);
    [[nodiscard]] std::optional<double> per_second(TimePoint now) const;

private:
    double completed_ = 0;  // both fade over the horizon
    double seconds_ = 0;
    TimePoint trusted_until_;
};

struct BacklogStatus {
    store::Tally tally;
    Duration oldest{};
    std::optional<double> rate;
    std::optional<Duration> drain_time;  // absent while jobs wait and no rate is known
};

class Backlog {
public:
    // If it is refused: how long until there may be room. `bytes` are counted only by `admit`.
    [[nodiscard]] std::optional<Duration> refusal(std::int64_t bytes, const Submitter& submitter,
                                                  const config::Jobs& settings, TimePoint now) const;
    [[nodiscard]] std::optional<Duration> admit(std::int64_t bytes, const Submitter& submitter,
                                                const config::Jobs& settings, TimePoint now);
    void note_attempt(std::string_view tenant);

    // A survey accounts for what had been admitted when it began. One that fails does not end.
    // Says whether it should include a census.
    [[nodiscard]] bool begin_survey(TimePoint now);
    void end_survey(const store::RouteSurvey& survey, TimePoint now);

    [[nodiscard]] BacklogStatus status(TimePoint now) const;

    // By this process.
    std::atomic<std::uint64_t> accepted = 0;
    std::atomic<std::uint64_t> attempts = 0;
    std::array<std::atomic<std::uint64_t>, store::job_state_names.size()> ended{};
    // The dispatcher has been told of new jobs, and has not yet looked.
    std::atomic<bool> announced = false;

private:
    struct Admitted {
        std::int64_t jobs = 0;
        std::int64_t bytes = 0;
    };

    [[nodiscard]] double predicted_wait(const Submitter& submitter, double rate, TimePoint now) const;
    [[nodiscard]] std::optional<Duration> judge(std::int64_t bytes, const Submitter& submitter,
                                                const config::Jobs& settings, TimePoint now) const;

    mutable std::mutex mutex_;
    store::Tally tally_;
    Duration oldest_{};
    int backlogged_surveys_ = 0;  // in a row
    TimePoint surveyed_at_ = never;
    Admitted in_survey_;
    Admitted since_survey_;
    std::optional<Duration> objective_;
    CompletionRate rate_;
    double throughput_ = 0;         // completions a second, whether or not jobs waited
    Shares shares_;                 // only while there is an objective
    TimePoint counted_at_ = never;  // the last census
};

// By the route's name, so that they outlive a reload. None is ever removed.
class Backlogs {
public:
    Backlog& of(std::string_view route);
    [[nodiscard]] std::vector<std::pair<std::string, Backlog*>> all();

private:
    std::mutex mutex_;
    std::map<std::string, Backlog, std::less<>> by_route_;
};

}  // namespace stopbank::jobs
