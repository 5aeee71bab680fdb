#include "plan/network.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace stopbank::plan {
namespace {

constexpr Network::Ticket one_use = Network::Ticket{1} << 32U;
// An error takes far less time than the work would have, but some.
constexpr int errors_per_service_time = 30;

}  // namespace

Network::Network(Clock& clock, const Scenario& scenario, Random& random)
    : clock_(clock), scenario_(scenario), services_(scenario.services.size()) {
    for (std::size_t s = 0; s < services_.size(); ++s) {
        const Service& service = scenario.services[s];
        while (services_[s].size() < service.instances.size()) {
            services_[s].emplace_back(clock, service, done_, random.next());
        }
    }
}

void Network::follow_scenario() {
    for (auto [instances, service] : std::views::zip(services_, scenario_.services)) {
        for (auto [instance, script] : std::views::zip(instances, service.instances)) {
            instance.become(value_at(script, clock_.elapsed()));
        }
    }
    for (const Attempt& attempt : attempts_) {
        if (attempt.instance != nullptr && attempt.instance->health().mode == Mode::down) {
            clock_.schedule(clock_.now(), closed_, attempt.ticket);
        }
    }
}

Network::Sent Network::send(const Origin& origin, std::size_t service, std::size_t instance, double cost) {
    Instance& target = services_[service][instance];
    Attempt& attempt = take_place();
    attempt.instance = &target;
    attempt.origin = origin;
    const TimePoint error_at = clock_.now() + scenario_.services[service].round_trip +
                               target.health().service_time / errors_per_service_time;
    if (target.health().mode == Mode::down) {
        attempt.connected = false;
        clock_.schedule(error_at, closed_, attempt.ticket);
        return {attempt.ticket, false};
    }
    attempt.connected = true;
    ++delivered_;
    if (!target.submit(attempt.ticket, cost)) clock_.schedule(error_at, rejected_, attempt.ticket);
    return {attempt.ticket, true};
}

void Network::abandon(Ticket ticket, Permit permit) {
    Attempt& attempt = attempts_[ticket % one_use];
    if (attempt.ticket != ticket) return;
    attempt.origin.sender = nullptr;
    attempt.permit = std::move(permit);
    if (attempt.permit.linger_until() <= clock_.now()) {
        free_place(attempt);
    } else {
        clock_.schedule(attempt.permit.linger_until(), closed_, ticket);
    }
}

void Network::finish(Ticket ticket, End end) {
    Attempt& attempt = attempts_[ticket % one_use];
    if (attempt.ticket != ticket) return;
    const Origin origin = attempt.origin;
    const bool replied = end != End::closed;
    const unsigned status = end == End::done ? 200 : 503;
    const Failure failure = attempt.connected ? Failure::reset : Failure::connect;
    if (origin.sender == nullptr && replied) attempt.permit.on_late_reply({.status = status}, clock_.now());
    free_place(attempt);
    if (origin.sender != nullptr && replied) origin.sender->on_reply(origin.track, status);
    if (origin.sender != nullptr && !replied) origin.sender->on_failure(origin.track, failure);
    origin.replica->end_turn();
}

Network::Attempt& Network::take_place() {
    if (free_.empty()) return attempts_.emplace_back(Attempt{.ticket = attempts_.size()});
    Attempt& attempt = *free_.back();
    free_.pop_back();
    return attempt;
}

void Network::free_place(Attempt& attempt) {
    attempt.ticket += one_use;
    attempt.instance = nullptr;
    attempt.permit = {};
    free_.push_back(&attempt);
}

}  // namespace stopbank::plan
