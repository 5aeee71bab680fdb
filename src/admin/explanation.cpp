// The commonest reason of the last few seconds is traced to the route that has most of it, and from there to
// the limit, breaker or flag behind it.

#include "admin/explanation.hpp"

#include <numeric>

#include <fmt/core.h>

#include "gateway/json_text.hpp"

namespace stopbank::admin {
namespace {

using gateway::Outcome;

std::string percent(std::uint64_t part, std::uint64_t whole) {
    if (part >= whole) return "100%";
    const double value = 100 * static_cast<double>(part) / static_cast<double>(whole);
    return value < 1 ? "under 1%" : value > 99 ? "over 99%" : fmt::format("{:.0f}%", value);
}

std::string written(Duration duration) {
    return duration < std::chrono::seconds(1) ? fmt::format("{:.0f} ms", 1000 * to_seconds(duration))
                                              : fmt::format("{:.3g} s", to_seconds(duration));
}

// The source for which `count` is highest.
template <class Count>
const Source& worst(const Recent& recent, std::span<const Source> sources, Count count) {
    return *std::ranges::max_element(sources, {},
                                     [&](const Source& one) { return count(recent.of(*one.stats)); });
}

// What there is to say about one route and its upstream.
class Culprit {
public:
    Culprit(const View& view, const Source& source)
        : view_(view),
          source_(source),
          settings_(source.route->config->policy),
          upstream_(source.leg.service->config->policy),
          status_(source.leg.service->policy->status(view.now)) {}

    [[nodiscard]] std::string cause(Refusal reason) const {
        const std::string& route = settings_.name;
        const std::string& upstream = upstream_.name;
        switch (reason) {
            case Refusal::overloaded: return bottleneck() + queue();
            case Refusal::queue_full: return bottleneck() + ", and its queue is full";
            case Refusal::breaker_open:
                return fmt::format("the breaker of route {} opened when upstream {} kept failing{}", route,
                                   upstream, endpoints());
            case Refusal::no_endpoints:
                return fmt::format("upstream {} has no endpoint to send to{}{}", upstream, endpoints(),
                                   lookup());
            case Refusal::maintenance:
                return source_.rule == nullptr
                           ? fmt::format("a flag, now off, closed route {}", route)
                           : fmt::format("flag {} is on for route {}", source_.rule->flag, route);
            case Refusal::rate_limited:
                return fmt::format("callers of route {} are over a rate limit", route);
            case Refusal::deadline_exceeded:
                return fmt::format(
                    "upstream {} is not answering in time for route {}, whose deadline is {}{}", upstream,
                    route, written(settings_.deadline), queue());
            case Refusal::upstream_failed:
                return fmt::format("connections to upstream {} are failing{}{}", upstream, endpoints(),
                                   connect_error());
            case Refusal::outcome_unknown:
                return fmt::format("writes to route {} have no known result at upstream {}{}", route,
                                   upstream, endpoints());
            case Refusal::store_unavailable:
                return fmt::format("the store, which route {} needs, is failing or too slow", route);
            case Refusal::backlog_full: return fmt::format("too many jobs are waiting on route {}", route);
            default: return fmt::format("of {} on route {}", name(reason), route);
        }
    }

private:
    [[nodiscard]] std::string bottleneck() const {
        const Load load = Load::of(status_);
        const RouteStatus route = source_.leg.policy->status(view_.now);
        if (route.max && (route.slots >= *route.max || !load.limit)) {
            return fmt::format("route {} is at its maximum of {} in flight", settings_.name, *route.max);
        }
        for (const BudgetStatus& budget : view_.generation->policy().budgets()) {
            const bool charged = std::ranges::contains(settings_.budgets, budget.name) ||
                                 std::ranges::contains(upstream_.budgets, budget.name);
            if (charged && budget.max && (budget.slots >= *budget.max || !load.limit)) {
                return fmt::format("budget {} is at its maximum of {} in flight", budget.name, *budget.max);
            }
        }
        if (!load.limit) return fmt::format("upstream {} could not take more in time", upstream_.name);
        return fmt::format("upstream {} is at its {} of {} in flight", upstream_.name,
                           load.limit == status_.max ? "maximum" : "measured limit", *load.limit);
    }

    [[nodiscard]] std::string queue() const {
        return status_.queued == 0 ? "" : fmt::format(", with {} queued", status_.queued);
    }

    [[nodiscard]] std::string endpoints() const {
        const auto out = std::ranges::count_if(status_.endpoints, [](const EndpointStatus& one) {
            return one.state == EndpointState::ejected || one.state == EndpointState::unhealthy;
        });
        return out == 0 ? ""
                        : fmt::format(" (endpoints out of service: {} of {})", out, status_.endpoints.size());
    }

    [[nodiscard]] std::string connect_error() const {
        const char* error = source_.leg.service->stats->last_connect_failure();
        return error == nullptr ? "" : fmt::format("; the last error in connecting was: {}", error);
    }

    [[nodiscard]] std::string lookup() const {
        const std::string& error =
            view_.discovery[source_.leg.service - view_.generation->services().data()].error;
        return error.empty() ? "" : fmt::format(" (discovery: {})", error);
    }

    const View& view_;
    const Source& source_;
    const RouteSettings& settings_;
    const UpstreamSettings& upstream_;
    UpstreamStatus status_;
};

// Names a tenant that sends most of what the culprit gets, unless it is the only one.
std::string noisy_tenant(const View& view, const Recent& recent, const Source& culprit, Refusal reason) {
    const bool crowded = reason == Refusal::overloaded || reason == Refusal::queue_full;
    if (!crowded && reason != Refusal::rate_limited) return "";
    const Scope scope = crowded ? Scope{Scope::Kind::upstream, culprit.leg.service->config->policy.name}
                                : Scope{Scope::Kind::route, culprit.route->config->policy.name};
    const std::vector<Source> sources = sources_in(*view.generation, scope);
    const std::vector<TenantActivity> tenants = recent.top_tenants(sources);
    const std::uint64_t requests = recent.of(sources).requests();
    // Of two tenants, one always sends half.
    if (tenants.size() < 2 || tenants[0].requests * 2 < requests ||
        tenants[0].requests < 2 * tenants[1].requests) {
        return "";
    }
    return fmt::format("; {} {} of the {}'s traffic",
                       tenants[0].name.empty() ? "callers with no tenant header send"
                                               : fmt::format("tenant \"{}\" sends", tenants[0].name),
                       percent(tenants[0].requests, requests), crowded ? "upstream" : "route");
}

std::string without_refusals(const Recent& recent, std::span<const Source> sources, const Activity& all) {
    // With no refusal behind it, a fallback stands for a 5xx.
    const auto failures = [](const Activity& one) {
        return one.of(Outcome::error) + one.of(Outcome::fallback);
    };
    if (const Source& source = worst(recent, sources, failures);
        failures(all) > 0 && source.route != nullptr) {
        return fmt::format(
            "Nothing is being refused, but {} of requests get a 5xx from the service, led by "
            "upstream {} on route {}.",
            percent(failures(all), all.requests()), source.leg.service->config->policy.name,
            source.route->config->policy.name);
    }
    // Some callers always leave; a tenth is news.
    const std::uint64_t unfinished = all.of(Outcome::cancelled) + all.of(Outcome::broken);
    if (unfinished * 10 < all.requests()) return "Nothing is being refused.";
    return fmt::format("Nothing is being refused, but {} of requests end before their reply does.",
                       percent(unfinished, all.requests()));
}

// Empty unless a shortage of the gateway's own accounts for most of the `count` refusals for this reason.
std::string own_shortage(const ReservesView& reserves, Refusal reason, std::uint64_t count) {
    const bool may_be_ours = reason == Refusal::overloaded || reason == Refusal::queue_full ||
                             reason == Refusal::deadline_exceeded || reason == Refusal::outcome_unknown;
    const auto* const most = std::ranges::max_element(reserves.refused_lately);
    if (!may_be_ours || 2 * *most < count) return "";
    const auto shortage = static_cast<Shortage>(most - reserves.refused_lately.begin());
    std::string cause = fmt::format("the gateway itself is short of {}", in_words(shortage));
    if (shortage != Shortage::memory) return cause;
    return fmt::format("{} ({} leaves it {} MiB)", cause, reserves.memory_source,
                       reserves.memory_allowed >> 20U);
}

std::string effect(const Activity& all) {
    const std::string refused = percent(all.of(Outcome::refused), all.requests());
    const std::string softened = percent(all.of(Outcome::fallback), all.requests());
    if (all.of(Outcome::fallback) == 0) return fmt::format("Refusing {} of requests", refused);
    if (all.of(Outcome::refused) == 0)
        return fmt::format("Answering {} of requests from a fallback", softened);
    return fmt::format("Refusing {} of requests and answering {} from a fallback", refused, softened);
}

}  // namespace

std::string explain(const View& view, const Recent& recent, std::span<const Source> sources) {
    const Activity all = recent.of(sources);
    if (all.requests() == 0)
        return "Nothing is being refused: no request has finished in the last few seconds.";
    const auto* const commonest = std::ranges::max_element(all.refusals);
    if (*commonest == 0) return without_refusals(recent, sources, all);

    const auto index = commonest - all.refusals.begin();
    const auto reason = static_cast<Refusal>(index);
    const Source& source = worst(recent, sources, [&](const Activity& one) { return one.refusals[index]; });
    const std::string own = own_shortage(view.reserves, reason, *commonest);
    const std::string cause =
        !own.empty() ? own
        : source.route != nullptr
            ? Culprit(view, source).cause(reason) + noisy_tenant(view, recent, source, reason)
        : reason == Refusal::no_route ? "they match no route"
                                      : fmt::format("they cannot be read ({})", name(reason));
    const bool only = *commonest == std::reduce(all.refusals.begin(), all.refusals.end());
    return gateway::as_utf8(fmt::format("{}, {}because {}.", effect(all), only ? "" : "mainly ", cause));
}

}  // namespace stopbank::admin
