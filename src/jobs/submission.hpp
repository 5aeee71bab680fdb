#pragma once

// A request that asks to become a job. It gets 202 only once the job has been committed, and a refusal that
// promises nothing was done only when the job certainly has not been, and never will be.

#include "jobs/backlog.hpp"
#include "writes/intake.hpp"
#include "writes/keying.hpp"

namespace stopbank::jobs {

[[nodiscard]] bool prefers_async(const http::Head& head);

class Submission final : public writes::Intake {
public:
    // `on_accepted` is called on the worker, after the commit.
    Submission(writes::Means& means, const Arrival& arrival, Backlog& backlog,
               std::function<void()> on_accepted);

private:
    void screen(const gateway::Leg& leg) override;
    void on_request() override;
    void describe_job();
    void file(store::Transaction& work, store::KeyFinding& finding) const;
    void on_finding(store::Commit commit, const store::KeyFinding& finding);
    void on_time() override;
    void admit_doubt(bool timed_out);
    void send_head(const http::Head& head) override;
    [[nodiscard]] Submitter submitter() const;
    [[nodiscard]] const config::Jobs& settings() const { return *record_.route->config->jobs; }

    Backlog& backlog_;
    std::function<void()> on_accepted_;
    writes::Keying keying_;
    const std::string tenant_;  // a digest
    store::NewJob job_;
    std::string url_;
    std::string acceptance_;        // the packed 202
    std::optional<Duration> full_;  // there is no room, but its key may name a job that is already in
    bool in_doubt_ = false;
};

}  // namespace stopbank::jobs
