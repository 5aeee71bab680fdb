#include "forecast/script.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "forecast/words.hpp"
#include "plan/capacity.hpp"

namespace stopbank::forecast {
namespace {

// When each instance starts to serve. The autoscaler sees the offered load, so it acts alike with and without
// protection. It never scales in.
std::vector<Duration> starting_times(const ServiceScript& script, Study& study) {
    std::vector<Duration> times(script.instances);
    if (!script.autoscaler) return times;
    const Autoscaler& scaler = *script.autoscaler;
    std::set<Duration> changes;
    for (const plan::Stream* stream : script.streams) {
        for (const auto& phase : stream->rate) changes.insert(phase.at);
    }
    const double each = scaler.target * script.health.workers / to_seconds(script.health.service_time);
    for (const Duration at : changes) {
        double load = 0;
        for (const plan::Stream* stream : script.streams)
            load += plan::value_at(stream->rate, at) * stream->cost;
        const auto wanted = static_cast<std::size_t>(
            std::min<double>(std::ceil(plan::tidy(load / each)), scaler.max_instances));
        const Duration ready = at + scaler.delay;
        if (wanted <= times.size() || ready >= study.scenario.length) continue;
        times.resize(wanted, ready);
        study.incidents.push_back(
            {{ready, ready}, script.service.upstream, fmt::format("scales out to {} instances", wanted)});
    }
    return times;
}

plan::Schedule<plan::Health> life_of(std::uint32_t number, Duration start, const plan::Health& healthy,
                                     std::vector<Fault> faults, Duration settled) {
    std::erase_if(faults, [&](const Fault& fault) {
        return !fault.instances.empty() && !std::ranges::contains(fault.instances, number);
    });
    std::set<Duration> changes{Duration::zero(), start};
    for (const Fault& fault : faults) changes.insert({fault.span.from, fault.span.until});
    plan::Schedule<plan::Health> life;
    for (const Duration at : changes) {
        if (at >= settled) break;
        plan::Health health = healthy;
        for (const Fault& fault : faults) {
            if (fault.span.holds(at)) fault.condition.apply_to(health);
        }
        if (at < start) health.mode = plan::Mode::absent;
        life.push_back({at, health});
    }
    // A swamped service could otherwise spend years on work that nobody waits for.
    life.push_back({settled, {.mode = plan::Mode::down}});
    return life;
}

}  // namespace

void Condition::apply_to(plan::Health& health) const {
    health.workers = workers.value_or(health.workers);
    health.service_time = latency.value_or(health.service_time);
    health.error_rate = errors.value_or(health.error_rate);
    health.mode = mode.value_or(health.mode);
}

std::string Condition::wording() const {
    constexpr std::array modes{"up", "down", "hung", "stalled"};
    std::vector<std::string> parts;
    if (mode) parts.emplace_back(modes.at(std::to_underlying(*mode)));
    if (workers) parts.push_back(fmt::format("{} workers", *workers));
    if (latency) parts.push_back(time_text(*latency) + " a request");
    if (errors) parts.push_back(percent(*errors) + " errors");
    return fmt::to_string(fmt::join(parts, ", "));
}

void stage(const ServiceScript& script, Study& study) {
    std::vector<Fault> faults = script.faults;
    std::ranges::stable_sort(faults, {}, [](const Fault& fault) { return fault.span.from; });
    for (const Fault& fault : faults) {
        const std::string which = fault.instances.empty()
                                      ? "every instance"
                                      : fmt::format("instance {}", fmt::join(fault.instances, ", "));
        study.incidents.push_back({{fault.span.from, std::min(fault.span.until, study.scenario.length)},
                                   script.service.upstream,
                                   which + ": " + fault.condition.wording()});
    }
    plan::Service service = script.service;
    for (const Duration start : starting_times(script, study)) {
        const auto number = static_cast<std::uint32_t>(service.instances.size() + 1);
        service.instances.push_back(life_of(number, start, script.health, faults, study.settled));
    }
    study.scenario.services.push_back(std::move(service));
}

plan::Schedule<double> rate_schedule(double usual, std::vector<std::pair<Span, double>> changes,
                                     Duration length) {
    std::ranges::stable_sort(changes, {}, [](const auto& change) { return change.first.from; });
    std::set<Duration> times{Duration::zero()};
    for (const auto& [span, rate] : changes) times.insert({span.from, span.until});
    plan::Schedule<double> schedule;
    for (const Duration at : times) {
        if (at >= length) break;
        schedule.push_back({at, usual});
        for (const auto& [span, rate] : changes) {
            if (span.holds(at)) schedule.back().value = rate;
        }
    }
    return schedule;
}

}  // namespace stopbank::forecast
