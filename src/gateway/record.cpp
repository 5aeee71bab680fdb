#include "gateway/record.hpp"

#include "gateway/refusal_wording.hpp"

namespace stopbank::gateway {
namespace {

// A request is not held against the service when its caller was at fault, or left while there was still time.
void judge(const Record& record, Duration latency, const config::Objective& objective, RouteCounts& counts) {
    const bool in_time = latency <= objective.within;
    if (record.outcome == Outcome::refused && (!record.refusal || blames_caller(*record.refusal))) return;
    if (record.outcome == Outcome::cancelled && in_time && record.status < 500) return;
    (record.outcome == Outcome::useful && in_time ? counts.objective_met : counts.objective_missed).add();
}

}  // namespace

void count(const Record& record, const Generation& generation, std::size_t worker, TimePoint now) {
    const auto outcome = std::to_underlying(record.outcome);
    RouteStats& stats = record.route != nullptr ? *record.route->stats : generation.unrouted();
    RouteCounts& route = stats.of(worker);
    const Duration latency = std::min(record.answered_at, now) - record.arrived_at;
    if (record.outcome == Outcome::useful)
        route.latency.buckets[Spectrum::bucket_of(microseconds(latency))].add();
    if (record.route != nullptr && record.route->objective != nullptr) {
        judge(record, latency, *record.route->objective, route);
    }
    route.outcomes[outcome].add();
    if (record.refusal) route.refusals[std::to_underlying(*record.refusal)].add();
    if (record.fallback) route.fallbacks[std::to_underlying(*record.fallback)].add();
    if (record.missed_deadline) route.deadline_misses.add();
    if (record.attempts > 0) {
        route.admitted.add();
        record.service->stats->of(worker).attempts.observe(record.attempts);
    }
    if (record.queued > Duration::zero()) {
        record.service->stats->of(worker).queue_wait.observe(microseconds(record.queued));
    }

    generation.tenant_samplers().of(worker).offer(record.tenant, stats, record.outcome);
    const auto& tenants = generation.named_tenants();
    if (tenants.empty()) return;
    if (const auto named = tenants.find(record.tenant); named != tenants.end()) {
        named->second->of(worker)[outcome].add();
    }
}

}  // namespace stopbank::gateway
