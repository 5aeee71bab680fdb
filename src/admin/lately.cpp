#include "admin/lately.hpp"

#include <cmath>
#include <ranges>

#include <boost/json/serialize.hpp>

#include "admin/explanation.hpp"
#include "admin/pages.hpp"
#include "gateway/json_text.hpp"

namespace stopbank::admin {
namespace {

namespace json = boost::json;

// The digits beyond these would be noise, and most of the page's bytes.
double rounded(double value, double steps_in_one) {
    return std::round(value * steps_in_one) / steps_in_one;
}

double per_second(std::uint64_t count, Duration span) {
    return rounded(static_cast<double>(count) / to_seconds(span), 100);
}

// Those that are not zero, by name.
json::object rates(std::span<const std::uint32_t> counts, std::span<const std::string_view> names,
                   Duration span) {
    json::object object;
    for (const auto [name, count] : std::views::zip(names, counts)) {
        if (count > 0) object[name] = per_second(count, span);
    }
    return object;
}

json::object describe(const Point& point) {
    json::object object{{"outcomes", rates(point.outcomes, gateway::outcome_names, point.span)},
                        {"refused", rates(point.refusals, refusal_names, point.span)}};
    for (const auto [rank, percentile] : std::views::zip(percentile_ranks, point.percentiles)) {
        if (percentile) object[rank.first] = rounded(*percentile, 1e6);
    }
    return object;
}

}  // namespace

json::value describe(const Activity& activity, Duration span) {
    if (activity.requests() == 0) return nullptr;
    json::object object = describe(Point::of(activity, span));
    object["requests"] = per_second(activity.requests(), span);
    return object;
}

void add_lately(json::object& page, const View& view, const Recent& recent, const Scope& scope) {
    const std::vector<Source> sources = sources_in(*view.generation, scope);
    page["explanation"] = explain(view, recent, sources);
    page["recent"] = describe(recent.of(sources), recent.span());
    json::array& tenants = page["tenants"].emplace_array();
    for (const TenantActivity& tenant : recent.top_tenants(sources)) {
        tenants.push_back({{"name", gateway::as_utf8(tenant.name)},
                           {"requests", per_second(tenant.requests, recent.span())},
                           {"useful", per_second(tenant.useful, recent.span())}});
    }
}

std::string history_json(const View& view, Recent& recent, const Scope& scope) {
    json::object page;
    add_lately(page, view, recent, scope);
    if (scope.kind == Scope::Kind::route) {
        page["upstream"] = sources_in(*view.generation, scope).front().leg.service->config->policy.name;
    }
    json::array& points = page["points"].emplace_array();
    for (const Point& point : recent.history().ask_for(scope, view.now)) {
        json::object object = describe(point);
        object["age_seconds"] = rounded(to_seconds(view.now - point.at), 1000);
        object["in_flight"] = point.load.in_flight;
        if (point.load.limit) object["limit"] = *point.load.limit;
        object["queued"] = point.load.queued;
        object["oldest_seconds"] = rounded(to_seconds(point.load.oldest_wait), 1e6);
        points.emplace_back(std::move(object));
    }
    return json::serialize(page) + "\n";
}

}  // namespace stopbank::admin
