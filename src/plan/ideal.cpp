#include "plan/ideal.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace stopbank::plan {
namespace {

// One tenant in one class, and what it asks for in the step at hand.
struct Claim {
    Share share;
    std::vector<std::size_t> streams;
    double weight = 1;
    double requests = 0;
    double work = 0;
};

std::vector<Claim> claims_on(const Service& service, const PolicySettings& settings,
                             const std::vector<Stream>& streams) {
    std::map<std::pair<Priority, std::string>, std::vector<std::size_t>> groups;
    for (std::size_t index = 0; index < streams.size(); ++index) {
        const auto route = std::ranges::find(settings.routes, streams[index].route, &RouteSettings::name);
        if (route->upstream == service.upstream) {
            groups[{route->priority, streams[index].tenant}].push_back(index);
        }
    }
    std::vector<Claim> claims;
    for (const auto& [key, members] : groups) {
        const auto weight = settings.tenant_weights.find(key.second);
        claims.push_back({.share = {service.upstream, key.first, key.second},
                          .streams = members,
                          .weight = weight == settings.tenant_weights.end() ? 1 : weight->second});
    }
    return claims;
}

double capacity_at(const Service& service, Duration time) {
    double capacity = 0;
    for (const auto& instance : service.instances) capacity += value_at(instance, time).capacity();
    return capacity;
}

void divide(double work, std::vector<Claim*> claims) {
    std::ranges::stable_sort(claims, {}, [](const Claim* claim) {
        return std::pair(claim->share.priority, claim->work / claim->weight);
    });
    std::map<Priority, double> weights;
    for (const Claim* claim : claims) weights[claim->share.priority] += claim->weight;
    for (Claim* claim : claims) {
        double& weight_left = weights[claim->share.priority];
        const double given = std::min(claim->work, work * claim->weight / weight_left);
        work -= given;
        weight_left -= claim->weight;
        claim->share.ideal += claim->requests * (given / claim->work);
    }
}

}  // namespace

std::vector<Share> fair_shares(const PolicySettings& settings, const Scenario& scenario,
                               const std::vector<Moment>& timeline) {
    std::vector<Share> shares;
    for (const Service& service : scenario.services) {
        std::vector<Claim> claims = claims_on(service, settings, scenario.streams);
        Duration middle = scenario.step / 2;
        for (const Moment& moment : timeline) {
            std::vector<Claim*> active;
            for (Claim& claim : claims) {
                claim.requests = claim.work = 0;
                for (const std::size_t stream : claim.streams) {
                    const auto offered = static_cast<double>(moment.streams[stream].offered);
                    claim.requests += offered;
                    claim.work += offered * scenario.streams[stream].cost;
                    claim.share.useful += moment.streams[stream].useful;
                }
                if (claim.work > 0) active.push_back(&claim);
            }
            divide(capacity_at(service, middle) * to_seconds(scenario.step), std::move(active));
            middle += scenario.step;
        }
        for (Claim& claim : claims) shares.push_back(std::move(claim.share));
    }
    return shares;
}

}  // namespace stopbank::plan
