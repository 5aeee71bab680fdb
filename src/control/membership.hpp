#pragma once

// Keeps one upstream's endpoints current, from its discovery and its health checks. It lives on the control
// thread, and for as long as the configuration names the upstream.

#include <functional>
#include <memory>

#include "admin/controls.hpp"
#include "control/health_checks.hpp"
#include "discovery/directory.hpp"

namespace stopbank::control {

class Membership : public std::enable_shared_from_this<Membership> {
public:
    struct Surroundings {
        net::Loop& loop;
        http::Client& client;
        discovery::Directory& directory;
        std::function<void()> on_settled;
    };

    explicit Membership(Surroundings surroundings) : surroundings_(std::move(surroundings)) {}

    // When the source changes, the old list serves until the new one is in.
    void configure(const gateway::Service& service);

    // It has had a list, from this source or an earlier one.
    [[nodiscard]] bool listed() const { return endpoints_.has_value(); }
    // The present source has answered, and the health checks have found whatever they will.
    [[nodiscard]] bool settled() const { return settled_; }
    [[nodiscard]] admin::DiscoveryView view(TimePoint now) const;

private:
    void follow(const config::Discovery& source);
    void configure_checks(const gateway::Service& service);
    void on_listing(const discovery::Listing& listing);
    void set_endpoints(std::vector<EndpointSpec> endpoints);
    void on_verdict(const std::string& address, std::string_view cause, bool first);
    void try_to_settle();

    Surroundings surroundings_;
    std::string name_;
    std::shared_ptr<Upstream> upstream_;
    std::optional<config::Discovery> source_;
    std::shared_ptr<const http::Transport> transport_;  // replaced only when the protocols change
    std::uint64_t subscriptions_ = 0;  // tells the present source's listings from those of an earlier one
    std::optional<std::vector<EndpointSpec>> endpoints_;
    admin::DiscoveryView view_;
    TimePoint confirmed_at_;
    bool answered_ = false;
    bool settled_ = false;
    std::unique_ptr<HealthChecks> checks_;
    std::unique_ptr<discovery::Directory::Subscription> subscription_;
};

}  // namespace stopbank::control
