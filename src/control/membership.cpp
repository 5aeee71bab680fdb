#include "control/membership.hpp"

#include "control/log.hpp"

namespace stopbank::control {

void Membership::configure(const gateway::Service& service) {
    name_ = service.config->policy.name;
    upstream_ = service.policy;
    configure_checks(service);
    if (!transport_ || !transport_->same_protocols(*service.transport)) transport_ = service.transport;
    if (source_ != service.config->discovery) {
        follow(service.config->discovery);
    } else if (answered_) {
        set_endpoints(*endpoints_);
    }
}

void Membership::follow(const config::Discovery& source) {
    source_ = source;
    answered_ = settled_ = false;
    if (!endpoints_) confirmed_at_ = surroundings_.loop.now();
    subscription_ =
        surroundings_.directory.follow(source, [&loop = surroundings_.loop, weak = weak_from_this(),
                                                number = ++subscriptions_](const auto& listing) {
            loop.post([weak, number, listing] {
                const auto self = weak.lock();
                if (self && self->subscriptions_ == number) self->on_listing(listing);
            });
        });
}

void Membership::configure_checks(const gateway::Service& service) {
    const auto& settings = service.config->health_check;
    const std::vector<EndpointSpec> endpoints = endpoints_.value_or(std::vector<EndpointSpec>());
    if (settings) {
        if (!checks_) {
            checks_ = std::make_unique<HealthChecks>(surroundings_.loop, surroundings_.client,
                                                     std::bind_front(&Membership::on_verdict, this));
            checks_->set_endpoints(endpoints);
        }
        checks_->configure(*settings, service.transport);
    } else if (std::exchange(checks_, nullptr)) {
        for (const EndpointSpec& endpoint : endpoints)
            upstream_->set_healthy(endpoint.address, true, surroundings_.loop.now());
        try_to_settle();
    }
}

void Membership::on_listing(const discovery::Listing& listing) {
    if (listing.error.empty() != view_.error.empty()) {
        listing.error.empty() ? log("upstream {}: discovery works again", name_)
                              : log("upstream {}: discovery failed: {}", name_, listing.error);
    }
    view_ = {.error = listing.error, .failures = listing.failures, .skipped = listing.skipped};
    if (!listing.endpoints) return;
    answered_ = true;
    confirmed_at_ = listing.confirmed_at;
    set_endpoints(*listing.endpoints);
    try_to_settle();
}

void Membership::set_endpoints(std::vector<EndpointSpec> endpoints) {
    for (EndpointSpec& endpoint : endpoints) endpoint.transport = transport_;
    if (endpoints_ == endpoints) return;
    if (endpoints_) log("upstream {}: the endpoints changed, and number {}", name_, endpoints.size());
    endpoints_ = endpoints;
    if (checks_) checks_->set_endpoints(endpoints);
    upstream_->set_endpoints(std::move(endpoints), net::read_clock());
}

void Membership::on_verdict(const std::string& address, std::string_view cause, bool first) {
    upstream_->set_healthy(address, cause.empty(), surroundings_.loop.now());
    if (!cause.empty()) {
        log("upstream {}: {} fails its health check: {}", name_, address, cause);
    } else if (!first) {
        log("upstream {}: {} passes its health check", name_, address);
    }
    try_to_settle();
}

void Membership::try_to_settle() {
    if (settled_ || !answered_ || (checks_ && !checks_->conclusive())) return;
    settled_ = true;
    surroundings_.on_settled();
}

admin::DiscoveryView Membership::view(TimePoint now) const {
    admin::DiscoveryView view = view_;
    view.listed = listed();
    const bool written = source_ && std::holds_alternative<config::StaticSource>(source_->source);
    if (!written || !view.error.empty()) view.age = std::max(now - confirmed_at_, Duration::zero());
    return view;
}

}  // namespace stopbank::control
