#include "forecast/terms.hpp"

#include <fmt/core.h>

#include "config/scalars.hpp"
#include "forecast/words.hpp"

namespace stopbank::forecast {

using config::BadValue;

std::vector<config::Value> any_items(const config::Mapping& owner, std::string_view key) {
    const auto list = owner.get(key);
    return list && !list->is_empty() ? list->some_items(most_items) : std::vector<config::Value>();
}

Span read_span(const config::Mapping& mapping, Duration length, bool needs_start) {
    const auto moment = [&](std::string_view written) {
        const Duration time = config::parse::duration(written);
        if (length == Duration::zero() || time < length) return time;
        throw BadValue(fmt::format("is not within the scenario's {}; make it earlier, or raise the duration",
                                   time_text(length)));
    };
    Span span;
    const auto start = needs_start ? mapping.require("at", "30s") : mapping.get("at");
    if (start) start->read(span.from, moment);
    mapping.read("for", span.until,
                 [&](const auto& text) { return span.from + config::parse::timeout(text); });
    return span;
}

const config::Route* find_route(const config::Config& config, std::string_view written) {
    written = config::trim(written);
    std::vector<std::string_view> names;
    std::vector<const config::Route*> at_path;
    for (const config::Route& route : config.routes) {
        if (route.policy.name == written) return &route;
        if (route.path == written) at_path.push_back(&route);
        names.push_back(route.policy.name);
    }
    if (at_path.size() == 1) return at_path.front();
    if (at_path.empty()) throw_unknown("a route of the configuration", written, names);
    names.clear();
    for (const config::Route* route : at_path) names.push_back(route->policy.name);
    throw BadValue("is the path of several routes; name one of " + config::list_of(names));
}

void throw_unknown(std::string_view kind, std::string_view name, const std::vector<std::string_view>& known) {
    const auto meant = config::closest(name, known);
    throw BadValue(fmt::format("is not {}; {}", kind,
                               meant ? fmt::format("did you mean \"{}\"?", config::printable(*meant))
                               : known.empty() ? "add it there"
                                               : "use one of " + config::list_of(known)));
}

}  // namespace stopbank::forecast
