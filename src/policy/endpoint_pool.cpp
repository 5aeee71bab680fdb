// Who is in the pool, and in which phase. The judging is in endpoint_health.cpp.

#include "policy/endpoint_pool.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stopbank::policy {
namespace {

using Check = Vitals::Check;

constexpr Duration ramp_step = std::chrono::milliseconds(100);
// Endpoints that become usable within this time of each other start together, so neither ramps.
constexpr Duration together = std::chrono::seconds(1);

// An ejection doubles with each relapse. Probing a dead endpoint costs callers nothing, so that stays short.
constexpr Duration first_ejection = std::chrono::seconds(1);
constexpr std::uint32_t most_doublings = 3;
constexpr std::uint32_t most_doublings_when_dead = 1;
constexpr Duration relapse_memory = std::chrono::seconds(30);

EndpointState state_of(const Vitals& vitals) {
    if (!vitals.usable()) return EndpointState::unhealthy;
    if (vitals.phase == Vitals::Phase::up) return EndpointState::up;
    // Until its first probe has passed, nothing says that it is better.
    const bool unproven = vitals.on_probation && vitals.successes == 0;
    return vitals.phase == Vitals::Phase::ejected || unproven ? EndpointState::ejected
                                                              : EndpointState::ramping;
}

}  // namespace

// Keeps the totals, the roster and the balancer's view in step with a change to one endpoint.
class EndpointPool::Change {
public:
    Change(EndpointPool& pool, Instance& instance) : pool_(pool), instance_(instance) {
        pool_.count(instance_.vitals, -1);
    }
    Change(const Change&) = delete;
    ~Change() {
        pool_.count(instance_.vitals, 1);
        pool_.roster_.reset();
        ++pool_.version_;
        publish(instance_);
    }

private:
    EndpointPool& pool_;
    Instance& instance_;
};

void EndpointPool::count(const Vitals& vitals, int sign) {
    const std::int64_t weight = sign * std::int64_t{std::max(vitals.weight, 1U)};
    if (vitals.check == Check::pending) totals_.pending += sign;
    if (vitals.usable()) {
        totals_.usable += sign;
        totals_.usable_weight += weight;
    }
    if (vitals.serving()) {
        totals_.serving += sign;
        if (!vitals.on_probation) totals_.sound_weight += weight;
        totals_.signs.add(vitals.signs, sign);
    }
}

void EndpointPool::configure(const UpstreamSettings& settings, TimePoint now) {
    slow_start_ = settings.slow_start;
    // Without checks, nothing would ever lift a verdict.
    if (std::exchange(health_checked_, settings.health_checked) && !health_checked_) {
        for (const auto& instance : listed_) set_healthy(instance->spec().address, true, now);
    }
}

void EndpointPool::set_endpoints(std::vector<EndpointSpec> specs, TimePoint now) {
    auto before = std::exchange(by_address_, {});
    std::vector<Instance*> added;
    listed_.clear();
    for (EndpointSpec& spec : specs) {
        const auto [place, fresh] = by_address_.try_emplace(spec.address);
        if (!fresh) continue;
        std::shared_ptr<Instance>& instance = place->second;
        const std::uint32_t weight = spec.weight;
        if (const auto old = before.find(spec.address); old != before.end() &&
                                                        old->second->spec().host == spec.host &&
                                                        old->second->spec().transport == spec.transport) {
            instance = std::move(before.extract(old).mapped());
        } else {
            instance = std::make_shared<Instance>(std::move(spec));
            instance->vitals.listed_at = now;
            count(instance->vitals, 1);
            added.push_back(instance.get());
        }
        instance->position = static_cast<std::uint32_t>(listed_.size());
        listed_.push_back(instance);
        const Change change(*this, *instance);
        instance->vitals.weight = weight;
    }
    for (const auto& [address, instance] : before) {
        const Change change(*this, *instance);
        instance->vitals.check = Check::unhealthy;
        instance->retire();
    }
    if (health_checked_ || added.empty()) return;
    const bool joins_others = has_veteran(now, now);
    for (Instance* instance : added) start(*instance, joins_others, now);
    review(now);
}

void EndpointPool::set_healthy(const std::string& address, bool healthy, TimePoint now) {
    const auto found = by_address_.find(address);
    if (found == by_address_.end()) return;
    Instance& instance = *found->second;
    Vitals& vitals = instance.vitals;
    if (vitals.check == (healthy ? Check::healthy : Check::unhealthy)) return;

    if (healthy && vitals.check == Check::pending)
        return start(instance, has_veteran(vitals.listed_at, now), now);
    if (healthy) return readmit(instance, now);
    const Change change(*this, instance);
    vitals.check = Check::unhealthy;
}

bool EndpointPool::has_veteran(TimePoint listed_before, TimePoint now) const {
    return std::ranges::any_of(listed_, [&](const auto& instance) {
        const Vitals& vitals = instance->vitals;
        const bool in_use = vitals.listed_at < listed_before && instance->answered_since(vitals.listed_at);
        return vitals.serving() && (in_use || now - vitals.since >= together);
    });
}

void EndpointPool::start(Instance& instance, bool joins_others, TimePoint now) {
    const Change change(*this, instance);
    Vitals& vitals = instance.vitals;
    vitals.check = Check::healthy;
    vitals.since = now;
    if (!joins_others || slow_start_ == Duration::zero()) return;
    vitals.phase = Vitals::Phase::warming;
    vitals.warmth = Vitals::least_ration;
    review_at_ = std::min(review_at_, now + ramp_step);
}

void EndpointPool::readmit(Instance& instance, TimePoint now) {
    const Change change(*this, instance);
    Vitals& vitals = instance.vitals;
    vitals.on_probation = vitals.usable();
    vitals.check = Check::healthy;
    vitals.phase = Vitals::Phase::returning;
    vitals.since = vitals.suspected_at = now;
    vitals.successes = vitals.timed_replies = 0;
    vitals.stragglers = instance.outstanding;
    vitals.suspicion = 0;
    vitals.signs = {};
}

void EndpointPool::eject(Instance& instance, Finding finding, TimePoint now, Random& random) {
    const Change change(*this, instance);
    Vitals& vitals = instance.vitals;
    if (vitals.phase == Vitals::Phase::up && now - vitals.since > relapse_memory) vitals.relapses = 0;
    const std::uint32_t doublings = std::min(
        vitals.relapses++, finding == Finding::unreachable ? most_doublings_when_dead : most_doublings);
    const double seconds = to_seconds(first_ejection) * (1U << doublings) * random.between(0.75, 1.25);
    vitals.phase = Vitals::Phase::ejected;
    vitals.since = now;
    vitals.return_at = now + from_seconds(seconds);
    ++vitals.ejections;
    review_at_ = std::min(review_at_, vitals.return_at);
}

void EndpointPool::review(TimePoint now) {
    review_at_ = never;
    const auto warmth = [&](const Vitals& vitals) {
        if (vitals.phase != Vitals::Phase::warming || now - vitals.since >= slow_start_) return 1.0;
        return std::max(Vitals::least_ration, to_seconds(now - vitals.since) / to_seconds(slow_start_));
    };
    double warmest = Vitals::least_ration;
    for (const auto& instance : listed_) {
        const Vitals& vitals = instance->vitals;
        if (vitals.usable() && vitals.phase == Vitals::Phase::ejected) {
            if (now >= vitals.return_at) {
                readmit(*instance, now);
            } else {
                review_at_ = std::min(review_at_, vitals.return_at);
            }
        }
        if (vitals.serving()) warmest = std::max(warmest, warmth(vitals));
    }
    // Relative to the warmest, so that once the old endpoints have left, the new ones are balanced freely.
    for (const auto& instance : listed_) {
        Vitals& vitals = instance->vitals;
        if (!vitals.usable() || vitals.phase != Vitals::Phase::warming) continue;
        vitals.warmth = warmth(vitals) / warmest;
        if (warmth(vitals) == 1) vitals.phase = Vitals::Phase::up;
        publish(*instance);
        review_at_ = std::min(review_at_, now + ramp_step);
    }
}

std::shared_ptr<const Roster> EndpointPool::roster() {
    if (roster_) return roster_;
    auto roster = std::make_shared<Roster>();
    for (const auto& instance : listed_) {
        const Vitals& vitals = instance->vitals;
        if (vitals.usable()) roster->add(instance, vitals.weight, !vitals.serving());
        if (vitals.check == Check::pending && totals_.usable == 0)
            roster->add(instance, vitals.weight, false);
    }
    return roster_ = std::move(roster);
}

std::vector<EndpointStatus> EndpointPool::status() const {
    std::vector<EndpointStatus> all;
    all.reserve(listed_.size());
    for (const auto& instance : listed_) {
        const Vitals& vitals = instance->vitals;
        all.push_back({instance->spec(), state_of(vitals), instance->outstanding, vitals.ejections});
        all.back().spec.weight = vitals.weight;
    }
    return all;
}

}  // namespace stopbank::policy
