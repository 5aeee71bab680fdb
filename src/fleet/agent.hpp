#pragma once

// The thread that keeps this process in its fleet, over a connection of its own. Nobody waits for it, but
// its destructor, which says goodbye.

#include <condition_variable>
#include <functional>
#include <thread>

#include "fleet/link.hpp"
#include "fleet/view.hpp"

namespace stopbank::fleet {

class Agent {
public:
    // Called on the agent's thread.
    struct Listeners {
        std::function<void(std::string_view)> log;
        // After each attempt to renew. The flags, if it succeeded, were read no earlier than `asked`.
        std::function<void(std::optional<store::FlagValues> flags, TimePoint asked)> on_renewal;
    };
    using Forgot = std::function<void(const Forgetting&)>;

    Agent(std::string store, const FleetSettings& settings, std::shared_ptr<policy::Lease> lease,
          Listeners listeners);
    ~Agent();

    // Asking for the replicas keeps their list fresh for a while.
    [[nodiscard]] View view(TimePoint now, bool with_replicas);
    // Frees what is kept for a silent replica. `done` is called on the agent's thread.
    void forget(std::string replica, Forgot done);

private:
    void run();
    void attempt();
    void refresh_roster(bool at_once);
    Forgetting remove_silent(const std::string& replica);
    void note_state();

    const std::string store_;
    const std::string name_;
    const std::string replica_;
    const std::shared_ptr<policy::Lease> lease_;
    const Listeners listeners_;

    // The agent's thread alone.
    Link link_;
    std::unique_ptr<store::Database> database_;  // null while the connection is lost
    policy::Lease::State logged_ = policy::Lease::State::joining;

    std::mutex mutex_;
    std::condition_variable stop_asked_;
    bool stopping_ = false;
    std::vector<std::pair<std::string, Forgot>> to_forget_;
    std::string error_;
    std::vector<ReplicaView> roster_;
    TimePoint roster_at_;
    TimePoint viewed_at_;
    std::thread thread_;
};

}  // namespace stopbank::fleet
