// The router, against simple models of how servers read a path.
//
// - A request gets the route that a naive search gives for its path as written.
// - No server reads that path as one for a route which the written path does not match.
// - No server reads what is left after `strip_prefix` as a path outside `add_prefix`.

#include "paths.hpp"

#include <string>
#include <vector>

#include <boost/algorithm/string/replace.hpp>

#include "config/text.hpp"
#include "fuzzing.hpp"
#include "gateway/path_readings.hpp"
#include "gateway/router.hpp"

namespace stopbank::fuzzing {
namespace {

using Names = std::vector<std::string>;

// What a server does to a path, in order, before it looks at the segments.
enum Step : std::uint8_t {
    decode,
    decode_dots,
    turn_backslashes,
    drop_parameters,
    merge_slashes,
    resolve_dots
};
const std::vector<std::vector<Step>> servers = {
    {decode},
    {drop_parameters},
    {resolve_dots},
    {decode, resolve_dots},
    {decode, merge_slashes, resolve_dots},
    {decode, turn_backslashes, merge_slashes, resolve_dots},
    {decode, drop_parameters, merge_slashes, resolve_dots},
    {drop_parameters, decode, merge_slashes, resolve_dots},
    {drop_parameters, decode, turn_backslashes, merge_slashes, resolve_dots},
    {turn_backslashes, decode_dots, resolve_dots},
};

// Of two that match, the later wins.
const Names patterns = {"/", "/a", "/b", "/*/c", "/a/c", "/b/*/d"};

std::string after(Step step, std::string path) {
    if (step == decode) return gateway::percent_decoded(path);
    if (step == turn_backslashes) std::ranges::replace(path, '\\', '/');
    if (step == decode_dots) {
        boost::replace_all(path, "%2e", ".");
        boost::replace_all(path, "%2E", ".");
    }
    std::string result;
    for (const std::string_view segment : config::split(std::string_view(path).substr(1), '/')) {
        if (step == resolve_dots && segment == "..") {
            result.erase(std::min(result.rfind('/'), result.size()));
        } else if (!(step == resolve_dots && segment == ".") && !(step == merge_slashes && segment.empty())) {
            result.append("/").append(step == drop_parameters ? segment.substr(0, segment.find(';'))
                                                              : segment);
        }
    }
    return result.empty() ? "/" : result;
}

Names read_by(const std::vector<Step>& server, std::string path) {
    for (const Step step : server) path = after(step, std::move(path));
    const bool decoded = std::ranges::contains(server, decode);
    Names names;
    for (const std::string_view name : config::split(path, '/')) {
        if (!name.empty()) names.push_back(decoded ? std::string(name) : gateway::percent_decoded(name));
    }
    return names;
}

bool matches(std::size_t route, const Names& path) {
    static const auto wanted = [] {
        std::vector<Names> all;
        for (const std::string& pattern : patterns) all.push_back(read_by({}, pattern));
        return all;
    }();
    const auto fits = [](const std::string& want, const std::string& name) {
        return want == "*" || want == name;
    };
    return std::ranges::mismatch(wanted[route], path, fits).in1 == wanted[route].end();
}

std::size_t route_for(const Names& path) {
    std::size_t route = patterns.size() - 1;
    while (!matches(route, path)) --route;
    return route;
}

}  // namespace

void check_routing(const http::Head& request) {
    static const auto routes = [] {
        std::vector<config::Route> all;
        for (const std::string& pattern : patterns) all.push_back({.path = pattern});
        return all;
    }();
    static const gateway::Router router(routes);
    const auto [kind, route] = router.find(request);
    const std::string path(request.target == "*" ? "/" : request.path());
    if (kind != gateway::Router::Match::Kind::found) {
        return require(path.find_first_of("%;\\.") != std::string::npos, "a plain path has a route", path);
    }

    const Names written = read_by({}, path);
    require(route == route_for(written), "the most exact route wins", path);
    const std::string inner =
        "/inner" + std::string(gateway::without_prefix(path, route == 0 ? "" : patterns[route]));
    for (const auto& server : servers) {
        require(matches(route_for(read_by(server, path)), written), "no path borrows another route's policy",
                path);
        const Names forwarded = read_by(server, inner);
        require(!forwarded.empty() && forwarded[0] == "inner", "no path climbs out of its prefix", path);
    }
}

}  // namespace stopbank::fuzzing
