#pragma once

// One attempt at one claimed job. Nothing is sent until the store says `running`, so a job that is found in
// any other state after a crash was never seen by the upstream. It ends its claim exactly once.

#include "gateway/errand.hpp"
#include "jobs/line.hpp"
#include "jobs/stored_request.hpp"

namespace stopbank::jobs {

class Delivery : public std::enable_shared_from_this<Delivery> {
public:
    using Place = std::list<std::shared_ptr<Delivery>>::iterator;

    Delivery(Line& line, store::ClaimedJob job, const store::JobWish& wish);

    void start(Place place);
    // Gives the job back, unless it has been sent.
    void recall();

    [[nodiscard]] bool in_admission() const { return admitted_at_ == never; }
    [[nodiscard]] const std::string& tenant() const { return job_.tenant; }
    [[nodiscard]] std::int64_t bytes() const { return std::ssize(job_.request); }
    [[nodiscard]] Place place() const { return place_; }

    const TimePoint claimed_at;

private:
    bool may_send();
    void on_marked(bool marked);
    void on_done(const gateway::Errand::Result& result);
    void on_vigil_over(const gateway::Vigil& vigil);
    void conclude(const gateway::KeptReply* reply, bool unprocessed, bool broke_off);
    void end(store::JobEnd how);

    Line& line_;
    const gateway::PinnedGeneration generation_;
    const gateway::ServedRoute& route_;
    const store::ClaimedJob job_;
    const store::Claim claim_;
    writes::Allowance::Share memory_;
    Place place_;
    StoredRequest request_;
    gateway::Errand errand_;
    bool marked_;  // as running
    bool marking_ = false;
    bool listening_ = false;
    TimePoint admitted_at_ = never;
    TimePoint sent_at_ = never;
};

}  // namespace stopbank::jobs
