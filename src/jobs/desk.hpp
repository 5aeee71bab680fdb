#pragma once

// All of a gateway's durable work: it finds the escorts of keyed writes and jobs, and runs the lines and the
// upkeep. It must outlive the workers, and the store must be closed before they stop.

#include "jobs/line.hpp"
#include "jobs/upkeep.hpp"

namespace stopbank::gateway {
class Worker;
}

namespace stopbank::jobs {

class Desk final : public gateway::Registrar {
public:
    // From the thread of `loop`, as is the rest but for `escort_for`.
    Desk(net::Loop& loop, store::Store& store);

    // Delivers the jobs of the generation's routes, from this worker; always the same one.
    void serve(gateway::Worker& worker, std::shared_ptr<const gateway::Generation> generation);
    // Claims no more jobs. Returns once the worker has given back those that it has not sent.
    void drain();
    [[nodiscard]] bool drained() const { return means_.allowance.unused(); }

    [[nodiscard]] net::Loop& loop() { return loop_; }
    [[nodiscard]] writes::Means& means() { return means_; }
    [[nodiscard]] Backlogs& backlogs() { return backlogs_; }
    [[nodiscard]] std::int64_t unknown_keys() const { return upkeep_.unknown_keys(); }

private:
    gateway::Escort* escort_for(const Arrival& arrival) override;
    void announce(const std::string& route, Backlog& backlog);
    void configure(gateway::Workshop& shop, const gateway::PinnedGeneration& generation);

    net::Loop& loop_;
    writes::Means means_;
    Backlogs backlogs_;
    Upkeep upkeep_;
    std::atomic<gateway::Worker*> dispatcher_ = nullptr;
    std::map<std::string, Line, std::less<>> lines_;  // the dispatcher's alone; deliveries refer to them
};

}  // namespace stopbank::jobs
