#include "plan/replica.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

namespace stopbank::plan {

Replica::Replica(Clock& clock, PolicySettings settings, const Scenario& scenario, std::uint64_t seed)
    : clock_(clock), settings_(std::move(settings)), scenario_(scenario), lane_(seed, [] {}) {
    // Active checks are not modelled, so no endpoint waits for one.
    for (UpstreamSettings& upstream : settings_.upstreams) upstream.health_checked = false;
    generations_.emplace_back(settings_, clock.now());
    listed_.resize(scenario.services.size());
    discover();
}

void Replica::discover() {
    for (std::size_t s = 0; s < listed_.size(); ++s) {
        const Service& service = scenario_.services[s];
        std::vector<EndpointSpec> endpoints;
        for (std::size_t i = 0; i < service.instances.size(); ++i) {
            if (value_at(service.instances[i], clock_.elapsed()).mode != Mode::absent)
                endpoints.push_back({.address = std::to_string(i)});
        }
        if (std::exchange(listed_[s], endpoints.size()) != endpoints.size())
            upstream(service).set_endpoints(std::move(endpoints), clock_.now());
    }
}

Upstream& Replica::upstream(const Service& service) const {
    return *policy().upstream(index_of(service));
}

void Replica::end_turn() {
    const TimePoint due = lane_.run(clock_.now());
    if (due >= alarm_) return;
    alarm_ = due;
    clock_.schedule(due, *this, due.time_since_epoch().count());
}

void Replica::learn_the_truth(double slots_per_worker) {
    for (const Service& service : scenario_.services) {
        double workers = 0;
        std::vector<EndpointSpec> working;
        for (std::size_t i = 0; i < service.instances.size(); ++i) {
            const Health& health = value_at(service.instances[i], clock_.elapsed());
            if (health.mode != Mode::up && health.mode != Mode::stalled) continue;
            // A reply on its way back holds a slot but no worker.
            workers +=
                health.workers * (1 + to_seconds(service.round_trip) / to_seconds(health.service_time));
            working.push_back({.address = std::to_string(i), .weight = health.workers});
        }
        UpstreamSettings& settings = settings_.upstreams[index_of(service)];
        settings.adaptive = false;
        settings.slow_start = {};
        settings.max_concurrency = static_cast<std::uint32_t>(
            std::max(1.0, std::ceil(workers * slots_per_worker / scenario_.replicas)));
        upstream(service).set_endpoints(std::move(working), clock_.now());
    }
    generations_.emplace_back(settings_, clock_.now(), &policy());
    end_turn();
}

std::size_t Replica::instance_of(const Endpoint& endpoint) {
    const std::string& address = endpoint.spec().address;
    std::size_t index = 0;
    std::from_chars(address.data(), address.data() + address.size(), index);
    return index;
}

void Replica::on_event(std::uint64_t tag) {
    if (TimePoint(Duration(tag)) != alarm_) return;
    alarm_ = never;
    end_turn();
}

std::size_t Replica::index_of(const Service& service) const {
    const auto found = std::ranges::find(settings_.upstreams, service.upstream, &UpstreamSettings::name);
    if (found == settings_.upstreams.end()) {
        throw std::invalid_argument("the scenario models \"" + service.upstream + "\", which is no upstream");
    }
    return found - settings_.upstreams.begin();
}

}  // namespace stopbank::plan
