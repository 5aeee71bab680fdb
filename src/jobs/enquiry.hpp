#pragma once

// A request for a job's URL, or for the result below it. To all but its owner, a job does not exist.

#include "store/jobs.hpp"
#include "writes/intake.hpp"

namespace stopbank::jobs {

class Enquiry final : public writes::Intake {
public:
    Enquiry(writes::Means& means, const Arrival& arrival) : Intake(means, arrival) {}

private:
    void screen(const gateway::Leg& leg) override;
    void on_request() override;
    void on_found(const std::optional<store::JobView>& job);
    void describe();
    [[nodiscard]] const gateway::ServedRoute* route_of(const store::JobView& job) const;
    [[nodiscard]] bool is_owner_of(const store::JobView& job) const;

    std::string id_;
    std::optional<store::JobView> job_;
    const gateway::ServedRoute* route_ = nullptr;  // the job's, or the one that has taken its place
    bool wants_result_ = false;
};

}  // namespace stopbank::jobs
