#pragma once

// One configuration, ready to serve. It never changes, and a request keeps the one that it began with.
// What must outlive a reload (learned state, counters, cached replies, flags) is shared with the next by
// name.

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "config/config.hpp"
#include "gateway/reply_cache.hpp"
#include "gateway/router.hpp"
#include "gateway/stats.hpp"
#include "gateway/stream_seat.hpp"
#include "gateway/tenant_sampler.hpp"
#include "gateway/text_map.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::http {
struct Transport;
}

namespace stopbank::gateway {

class Registrar;

using Flag = std::atomic<bool>;
using FlagTable = std::map<std::string, std::shared_ptr<Flag>, std::less<>>;

struct Service {
    const config::Upstream* config = nullptr;
    std::shared_ptr<Upstream> policy;
    std::shared_ptr<UpstreamStats> stats;
    std::shared_ptr<const http::Transport>
        transport;  // the same object for as long as its connections will do
    std::shared_ptr<StreamCount> streams;
};

// A route's way to one upstream.
struct Leg {
    const Route* policy = nullptr;
    const Service* service = nullptr;
};

struct Switch {
    const config::FlagRule* rule = nullptr;
    std::shared_ptr<const Flag> flag;
    Leg detour;  // for a rule that reroutes
};

// Of the bodies that are buffered on disk, by all workers.
struct SpillCounts {
    std::atomic<std::uint64_t> bytes = 0;
    std::atomic<std::uint64_t> failures = 0;
};

struct ServedRoute {
    const config::Route* config = nullptr;
    Leg leg;
    std::shared_ptr<RouteStats> stats;
    Duration idle_timeout{};
    std::uint64_t max_body_bytes = 0;
    bool reshapes = false;  // it edits the target or some fields
    bool durable = false;   // it has keyed writes or jobs
    bool filtered = false;  // it authenticates, or buffers
    bool streaming = false;
    const config::Objective* objective = nullptr;
    std::size_t auth_route = 0;  // the index of the route that its checks run under
    std::vector<Switch> switches;
    std::shared_ptr<ReplyCache::Shelf> shelf;
};

class Generation {
public:
    struct Surroundings {
        std::size_t workers = 1;
        ReplyCache& cache;
        const FlagTable& flags;
        const Generation* previous = nullptr;
        TimePoint now;
        Registrar* registrar = nullptr;  // needed if any route is durable
    };

    Generation(config::Config config, const Surroundings& surroundings);

    [[nodiscard]] const config::Config& config() const { return config_; }
    [[nodiscard]] const Policy& policy() const { return policy_; }
    [[nodiscard]] const Router& router() const { return router_; }
    [[nodiscard]] const std::vector<Service>& services() const { return services_; }
    // Those of the configuration, in its order, then those of their authentication checks.
    [[nodiscard]] const std::vector<ServedRoute>& routes() const { return routes_; }
    [[nodiscard]] Registrar* registrar() const { return registrar_; }
    [[nodiscard]] bool has_jobs() const { return has_jobs_; }
    [[nodiscard]] const std::shared_ptr<SpillCounts>& spill_counts() const { return spill_counts_; }
    [[nodiscard]] bool caches() const { return caches_; }
    [[nodiscard]] std::uint64_t number() const { return number_; }

    // For the requests that match no route.
    [[nodiscard]] RouteStats& unrouted() const { return *unrouted_; }
    // Only tenants that the configuration names are counted apart: other names are unbounded, and may be
    // secrets.
    [[nodiscard]] const TextMap<std::shared_ptr<TenantStats>>& named_tenants() const {
        return named_tenants_;
    }
    [[nodiscard]] PerWorker<TenantSampler>& tenant_samplers() const { return *tenant_samplers_; }

private:
    void bind_services(const Surroundings& surroundings);
    void bind_routes(const Surroundings& surroundings);
    void bind_tenants(const Surroundings& surroundings);

    config::Config config_;
    Policy policy_;
    Router router_;
    std::vector<Service> services_;
    std::vector<ServedRoute> routes_;
    std::shared_ptr<RouteStats> unrouted_;
    TextMap<std::shared_ptr<TenantStats>> named_tenants_;
    std::shared_ptr<PerWorker<TenantSampler>> tenant_samplers_;
    Registrar* registrar_ = nullptr;
    bool has_jobs_ = false;
    std::shared_ptr<SpillCounts> spill_counts_;
    bool caches_ = false;
    std::uint64_t number_ = 1;
};

}  // namespace stopbank::gateway
