#include "gateway/record.hpp"

namespace stopbank::gateway {

void count(const Record& record, const Generation& generation, std::size_t worker) {
    const auto outcome = static_cast<std::size_t>(record.outcome);
    RouteCounts& route = (record.route != nullptr ? *record.route->stats : generation.unrouted()).of(worker);
    route.outcomes[outcome].add();
    if (record.refusal) route.refusals[static_cast<std::size_t>(*record.refusal)].add();
    if (record.fallback) route.fallbacks[static_cast<std::size_t>(*record.fallback)].add();
    if (record.missed_deadline) route.deadline_misses.add();
    if (record.attempts > 0) {
        route.admitted.add();
        record.service->stats->of(worker).attempts.observe(record.attempts);
    }
    if (record.queued > Duration::zero()) {
        record.service->stats->of(worker).queue_wait.observe(microseconds(record.queued));
    }

    const auto& tenants = generation.named_tenants();
    if (tenants.empty()) return;
    if (const auto named = tenants.find(record.tenant); named != tenants.end()) {
        named->second->of(worker)[outcome].add();
    }
}

}  // namespace stopbank::gateway
