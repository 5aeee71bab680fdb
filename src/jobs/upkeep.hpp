#pragma once

// The regular work on the store: surveying backlogs, expiring and purging records, rerouting jobs, and ending
// the claims of processes that have died. Every gateway does all of it, and none gets in another's way. One
// round is at the store at a time.

#include "jobs/backlog.hpp"
#include "jobs/strays.hpp"
#include "store/store.hpp"

namespace stopbank::jobs {

class Upkeep {
public:
    Upkeep(net::Loop& loop, store::Store& store, Backlogs& backlogs);

    void configure(std::shared_ptr<const gateway::Generation> generation);

    [[nodiscard]] std::int64_t unknown_keys() const { return unknown_keys_; }

private:
    using Absences = std::map<std::int64_t, TimePoint>;  // since when, by process

    struct Round {
        std::vector<store::RouteSurvey> surveys;
        std::map<std::string, std::int64_t> expired;
        bool more_to_sweep = false;

        // From a thorough round.
        Absences absences;
        std::int64_t unknown_keys = 0;
        StrayPlaces stray_places;
        bool unfinished = false;
    };

    void begin_round();
    static void recover(store::Transaction& work, const Absences& earlier, Round& round);
    static void tend(store::Transaction& work, bool thorough, const store::RouteNames& to_count,
                     Round& round);
    void end_round(bool thorough, Round* round);

    net::Loop& loop_;
    store::Store& store_;
    Backlogs& backlogs_;
    net::Timer timer_;
    TimePoint thorough_at_;
    std::shared_ptr<const gateway::Generation> generation_;  // null until the gateway serves
    Absences absences_;
    StrayPlaces stray_places_;
    std::int64_t unknown_keys_ = 0;
};

}  // namespace stopbank::jobs
