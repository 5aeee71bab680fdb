#pragma once

// Takes one route's jobs from the store and has them delivered. It belongs to one worker.
//
// At most one claim is at the store at a time, and never for more than the pace has room for.

#include <list>
#include <map>

#include "gateway/workshop.hpp"
#include "jobs/backlog.hpp"
#include "jobs/pace.hpp"
#include "jobs/verdict.hpp"
#include "writes/intake.hpp"

namespace stopbank::jobs {

class Delivery;

class Line {
public:
    Line(writes::Means& means, gateway::Workshop& shop, std::string route, Backlog& backlog);

    void configure(gateway::PinnedGeneration generation, const gateway::ServedRoute* route);
    // Claims no more, and gives back the jobs that it has not sent.
    void stop();
    // There may be jobs that it has not seen.
    void look();

private:
    friend class Delivery;

    struct Haul {
        std::vector<store::ClaimedJob> jobs;
        std::string cursor;
    };
    struct Tenant {
        std::int64_t in_hand = 0;
        TimePoint paused_until;  // by a rate limit of its own
    };

    void on_period();
    void park_waiting_jobs();
    void claim();
    [[nodiscard]] std::int64_t room() const;
    void on_haul(store::Commit commit, const store::JobWish& wish, Haul& haul);

    // From a delivery, which ends with one of these and then `let_go`.
    void on_turned_away(const Delivery& delivery, const std::optional<Refused>& refused);
    void on_attempted(const Delivery& delivery, const Attempted& attempt, Duration latency);
    void let_go(Delivery& delivery);

    [[nodiscard]] TimePoint now() const { return shop_.loop.now(); }

    writes::Means& means_;
    gateway::Workshop& shop_;
    const std::string name_;
    Backlog& backlog_;
    gateway::PinnedGeneration generation_;
    const gateway::ServedRoute* route_ = nullptr;
    std::shared_ptr<const std::map<std::string, double>> weights_;  // by digest

    Pace pace_;
    std::list<std::shared_ptr<Delivery>> in_hand_;
    std::int64_t parked_ = 0;  // of those, as of this period
    std::int64_t bytes_in_hand_ = 0;
    std::map<std::string, Tenant> tenants_;  // those with jobs in hand, or paused
    std::string cursor_;                     // the tenant that was served last
    bool claiming_ = false;
    bool may_find_more_ = true;
    bool held_back_ = false;
    TimePoint paused_until_;
    Duration pause_{};  // the last, if no job has been sent since
    TimePoint replied_at_;
    TimePoint flowing_until_;
    net::Timer period_timer_;
    net::Timer claim_timer_;
};

}  // namespace stopbank::jobs
