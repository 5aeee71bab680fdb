#pragma once

// One running gateway. The thread that calls `run` is the control thread: it reloads, follows endpoints,
// serves the admin port and drains, and no request ever waits for it.
//
// A configuration is first staged: everything that can fail is done, and its upstreams start to look for
// their endpoints. It goes into force once they have settled, so no request meets a list that is not yet in.

#include <functional>
#include <map>
#include <memory>

#include "admin/port.hpp"
#include "control/flags.hpp"
#include "control/fleet_seat.hpp"
#include "control/lookout.hpp"
#include "control/membership.hpp"
#include "control/ports.hpp"
#include "gateway/crew.hpp"

namespace stopbank::control {

class Node final : private admin::Controls {
public:
    struct Options {
        // Gives the configuration, at the start and at each reload. Throws std::runtime_error.
        std::function<config::Config()> load;
        bool take_over = false;
    };

    // Throws std::runtime_error.
    explicit Node(Options options);
    ~Node();

    // Before `run`.
    [[nodiscard]] const Ports& ports() const { return latest_.ports; }

    // Returns once the node has drained. Throws std::runtime_error if a takeover must be given up.
    void run() { loop_.run(); }

    // From any thread. Asked a second time, `shut_down` stops at once.
    void ask_to_reload();
    void shut_down();

private:
    using Done = std::function<void(const std::string&)>;

    struct Setup {
        std::shared_ptr<const gateway::Generation> generation;
        Ports ports;
    };

    Node(Options& options, config::Config config);

    [[nodiscard]] std::string unready_reason() const override;
    [[nodiscard]] admin::View view() const override;
    admin::FlagChange set_flag(const std::string& name, std::optional<bool> enabled,
                               std::string_view by) override;
    void reload(Done done) override;
    void forget_replica(const std::string& replica,
                        std::function<void(const fleet::Forgetting&)> done) override {
        fleet_.forget(replica, std::move(done));
    }

    void reload_now(Done done);
    void stage(config::Config config, Ports ports);
    void check_staged();
    void put_in_force();
    void free_retired();
    void open_admin();
    void begin_draining(Duration delay);
    void continue_draining();
    void on_succeeded();

    Options options_;
    std::uint64_t descriptors_;
    std::size_t workers_;
    MemoryAllowance allowance_;
    gateway::ReplyCache cache_;
    gateway::AccessLog access_log_;
    net::Loop loop_;
    http::Client client_{loop_};
    discovery::Directory directory_;
    std::map<std::string, std::shared_ptr<Membership>> memberships_;
    std::unique_ptr<store::Store> store_;
    std::unique_ptr<jobs::Desk> desk_;  // if there is a store
    Setup latest_;                      // staged, or else in force
    Setup in_force_;                    // without a generation until the node serves
    // Earlier generations that requests may still hold. A large one takes many milliseconds to free, so the
    // last to let go must not be a worker.
    std::vector<std::shared_ptr<const gateway::Generation>> retired_;
    net::Timer retired_timer_{loop_, [this] { free_retired(); }};
    Flags flags_;
    std::vector<Done> awaiting_reload_;
    TimePoint staged_until_ = never;
    net::Timer stage_timer_;
    std::uint64_t refused_reloads_ = 0;
    bool been_ready_ = false;  // as of the last reload
    bool asked_to_stop_ = false;
    TimePoint accept_until_ = never;  // set once the node drains
    TimePoint finish_by_ = never;     // set once it has stopped accepting
    net::Timer drain_timer_;
    admin::Port admin_;
    gateway::Crew crew_;
    Lookout lookout_{loop_, allowance_, crew_, cache_};
    // After the crew, so that its goodbye counts the attempts that the workers still hold.
    FleetSeat fleet_{loop_, flags_, [this] { stage_timer_.set(loop_.now()); }};
};

}  // namespace stopbank::control
