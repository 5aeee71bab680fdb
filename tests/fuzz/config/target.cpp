// A configuration or, after a first line "#scenario", a scenario. They are only read, never run.
//
// - A file is accepted, or refused with a report in which each line gives a place that the file has.
// - No report shows a secret or a control character.
// - What is accepted can be served: the gateway's state can be built from it, and its fields can be sent.
// - Windows' line ends and byte-order mark change no verdict.

#include <filesystem>
#include <fstream>

#include <boost/algorithm/string/replace.hpp>

#include "config/load.hpp"
#include "config/text.hpp"
#include "forecast/study.hpp"
#include "fuzzing.hpp"
#include "gateway/json_text.hpp"
#include "gateway/router.hpp"
#include "http/http1_syntax.hpp"
#include "http/text.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::fuzzing {
namespace {

// What ${SECRET} and ${file:secret} stand for.
constexpr const char* secret = "kq7-xw93-zj";

constexpr std::string_view scenarios_gateway = R"(
listen: 127.0.0.1:0
store: jobs.db
upstreams: {api: {endpoints: [127.0.0.1:1]}}
routes: [{path: /a, upstream: api}, {path: /j, upstream: api, jobs: {start_within: 9s}}]
)";

void save(const char* file, std::string_view bytes) {
    std::filesystem::remove(file);  // truncating it makes some file systems flush it
    std::ofstream(file, std::ios::binary) << bytes;
}

config::Config policies_in(std::string_view bytes, const char* file) {
    save(file, bytes);
    return config::load_policies(file).config;
}

void check_report(std::string_view report, std::string_view input) {
    // The fuzzer learns the secret from comparisons, and may then write it out itself.
    require(!report.contains(secret) || input.contains(secret), "a report shows no secret", report);
    require(gateway::as_utf8(report) == report, "a report is UTF-8", report);
    const auto ends = std::ranges::count(input, '\n') + std::ranges::count(input, '\r');
    for (std::string_view line : config::split(report, '\n')) {
        require(std::ranges::none_of(line, config::is_control), "a report holds no control character",
                report);
        require(http::take_until(line, ':') == "input", "each fault names the file", report);
        if (line.starts_with(" and ")) continue;
        const std::uint64_t row = http::whole_number(http::take_until(line, ':')).value_or(0);
        const std::uint64_t column = http::whole_number(http::take_until(line, ':')).value_or(0);
        require(row >= 1 && row <= static_cast<std::uint64_t>(ends) + 1 && column >= 1 && line.size() > 1,
                "each fault has a place in the file, and a cause", report);
    }
}

template <class Load>
auto loaded(std::string_view input, Load load) -> std::optional<decltype(load(input, "input"))> {
    try {
        return load(input, "input");
    } catch (const config::Invalid& invalid) {
        check_report(invalid.what(), input);
        return std::nullopt;
    }
}

void require_sendable(const std::vector<config::Header>& headers) {
    for (const auto& [name, value] : headers) {
        const std::string block = name + ": " + value + "\r\n\r\n";
        http::Fields fields;
        require(http::Http1Reader(block).fields(fields) && fields.size() == 1 && fields.find(name) == value,
                "a configured field is one field on the wire", block);
    }
}

void require_sendable(const std::string& target) {
    const std::string line = "GET " + target + " HTTP/1.1\r\n";
    http::Head head;
    bool http10 = false;
    require(target.empty() || (http::Http1Reader(line).request_line(head, http10) && head.target == target),
            "a configured path is one target on the wire", target);
}

void require_servable(const config::Config& config) {
    require(!config.listen.empty() && !config.routes.empty(), "there is something to serve");
    PolicySettings settings{.tenant_weights = config.tenant_weights, .budgets = config.budgets};
    settings.fleet = config.fleet;
    for (const config::Upstream& upstream : config.upstreams) {
        settings.upstreams.push_back(upstream.policy);
        if (upstream.health_check) require_sendable(upstream.health_check->path);
    }
    for (const config::Route& route : config.routes) {
        require(!std::ranges::contains(settings.routes, route.policy.name, &RouteSettings::name),
                "the names of routes differ", route.policy.name);
        require(route.policy.reserve < route.policy.deadline, "a deadline leaves time", route.policy.name);
        settings.routes.push_back(route.policy);
        require_sendable(route.add_prefix);
        if (route.auth) require_sendable(route.auth->target);
        if (route.static_fallback) require_sendable(route.static_fallback->headers);
        for (const auto* edits : {&route.request_headers, &route.response_headers}) {
            require_sendable(edits->set);
            require_sendable(edits->add);
        }
    }
    // An exception from either is a failure.
    const Policy policy(std::move(settings), TimePoint());
    const gateway::Router router(config.routes);
}

void check_configuration(std::string_view input) {
    const auto config = loaded(input, config::load_text);
    if (!config) return;
    require_servable(*config);
    require(loaded(input, policies_in).has_value(), "what can be served can be simulated");
    const auto plain = [](char byte) { return byte > 0 && byte != '\r'; };
    if (!std::ranges::all_of(input, plain)) return;
    const std::string from_windows = "\ufeff" + boost::replace_all_copy(std::string(input), "\n", "\r\n");
    require(loaded(from_windows, config::load_text).has_value(), "a file may be saved on Windows");
}

void check_scenario(std::string_view input) {
    static const config::Config config = policies_in(scenarios_gateway, "gateway");
    const auto study = loaded(input, [](std::string_view bytes, const char* file) {
        save(file, bytes);
        return forecast::load_study(file, config);
    });
    if (!study) return;
    const plan::Scenario& scenario = study->scenario;
    require(scenario.length > Duration::zero() && study->settled >= scenario.length,
            "a scenario lasts, and ends");
    const auto in_order = [](const auto& schedule) {
        return std::ranges::is_sorted(schedule, {}, [](const auto& phase) { return phase.at; });
    };
    for (const plan::Service& service : scenario.services) {
        require(std::ranges::all_of(service.instances, in_order), "an instance's life is in order");
    }
    for (const plan::Stream& stream : scenario.streams) require(in_order(stream.rate), "rates are in order");
}

}  // namespace

void check(std::string_view input) {
    if (std::getenv("SECRET") == nullptr) {
        setenv("SECRET", secret, 1);
        save("secret", secret);
    }
    input.starts_with("#scenario") ? check_scenario(input) : check_configuration(input);
}

}  // namespace stopbank::fuzzing
