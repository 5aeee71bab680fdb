// Reads a scenario file. Like the configuration's sections, each reader here asks for all its keys whatever
// the values of the others are, so that a survey finds the schema.

#include "forecast/study.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "config/language.hpp"
#include "config/load.hpp"
#include "config/scalars.hpp"
#include "forecast/calculations.hpp"
#include "forecast/script.hpp"
#include "forecast/words.hpp"

namespace stopbank::forecast {
namespace {

using namespace std::chrono_literals;
using config::BadValue;
using config::Mapping;
using config::Value;
namespace parse = config::parse;

// These keep a run within a few minutes, and its memory near a gigabyte.
constexpr double most_requests = 50e6;
constexpr double most_outstanding = 1e6;
constexpr double jobs_per_call = 20;  // in the same memory
constexpr Duration longest_run = 24h * 7;
constexpr std::size_t most_items = 200;
constexpr std::size_t most_services = 50;
constexpr parse::Whole instance_count{1, 1000};
constexpr parse::Whole replica_count{1, 100};
constexpr double most_instances_seen = 20'000;  // by all replicas together

constexpr std::uint64_t usual_bytes = 1000;

// Fewer would blur a chart, and more would not show in one.
constexpr std::int64_t most_steps = 300;

Duration step_for(Duration length) {
    constexpr auto round = std::to_array<Duration>({1s, 2s, 5s, 10s, 15s, 30s, 1min, 2min, 5min, 15min, 1h});
    const Duration near =
        length < 10s ? 100ms
                     : *std::ranges::find_if(round, [&](auto step) { return step * most_steps >= length; });
    const std::int64_t steps = (length + near - 1ns) / near;
    return (length + Duration(steps - 1)) / steps;
}

Duration run_length(std::string_view written) {
    const Duration length = parse::duration(written);
    if (length < 1s || length > longest_run) throw BadValue("is out of range; write a value from 1s to 7d");
    return length;
}

Duration service_time(std::string_view written) {
    const Duration time = parse::duration(written);
    if (time < 1us || time > 24h) throw BadValue("is out of range; write a value from 1us to 1d");
    return time;
}

bool is_safe(std::string_view method) {
    return parse::index_of(method, {"get", "head", "options", "post", "put", "patch", "delete"}) < 3;
}

[[noreturn]] void throw_unknown(std::string_view kind, std::string_view name,
                                const std::vector<std::string_view>& known) {
    const auto meant = config::closest(name, known);
    throw BadValue(fmt::format("is not {}; {}", kind,
                               meant ? fmt::format("did you mean \"{}\"?", config::printable(*meant))
                               : known.empty() ? "add it there"
                                               : "use one of " + config::list_of(known)));
}

class Reader {
public:
    explicit Reader(const config::Config& config) : config_(config) {}

    void read(const Value& root) {
        const Mapping top(root);
        top.require("duration", scenario_.length, run_length, "5m");
        top.read("replicas", scenario_.replicas, replica_count);
        if (const auto all = top.require("services", "{NAME: {instances: 3, workers: 8, latency: 30ms}}")) {
            const std::vector<Value> entries = all->named();
            if (entries.size() > most_services) {
                all->fault(fmt::format("has too many entries; list at most {}", most_services));
            }
            for (const Value& entry : entries) read_service(entry);
        }
        read_list(top.require("traffic", "[{route: /, rate: 500/s}]"), &Reader::read_stream);
        read_list(top.get("faults"), &Reader::read_fault);
        read_list(top.get("objectives"), &Reader::read_objective);
        if (!top.has("objectives")) adopt_objectives();
        check_size(top);
    }

    // Only if there was no fault.
    Study finish() && {
        scenario_.step = step_for(scenario_.length);
        study_.settled = scenario_.length + longest_patience_ + 1s;
        for (const plan::Stream& stream : scenario_.streams) {
            scripts_.at(find_route(stream.route)->policy.upstream).streams.push_back(&stream);
        }
        for (const auto& [name, script] : scripts_) stage(script, study_);
        std::ranges::stable_sort(study_.incidents, {}, [](const Incident& one) { return one.span.from; });
        return std::move(study_);
    }

private:
    void read_list(const std::optional<Value>& list, void (Reader::*read_item)(const Mapping&)) {
        if (!list || (list->is_empty() && list->key() != "traffic")) return;
        for (const Value& item : list->some_items(most_items)) (this->*read_item)(Mapping(item));
    }

    // By its name, or by a path that no other route has.
    [[nodiscard]] const config::Route* find_route(std::string_view written) const {
        written = config::trim(written);
        std::vector<std::string_view> names;
        std::vector<const config::Route*> at_path;
        for (const config::Route& route : config_.routes) {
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

    [[nodiscard]] Duration moment(std::string_view written) const {
        const Duration time = parse::duration(written);
        if (scenario_.length > Duration::zero() && time >= scenario_.length) {
            throw BadValue(
                fmt::format("is not within the scenario's {}; make it earlier, or raise the duration",
                            time_text(scenario_.length)));
        }
        return time;
    }

    [[nodiscard]] Span read_span(const Mapping& mapping, bool needs_start) const {
        Span span;
        const auto start = needs_start ? mapping.require("at", "30s") : mapping.get("at");
        if (start) start->read(span.from, [&](auto text) { return moment(text); });
        mapping.read("for", span.until, [&](auto text) { return span.from + parse::timeout(text); });
        return span;
    }

    static Condition read_condition(const Mapping& mapping) {
        Condition condition;
        mapping.read("workers", condition.workers, parse::Whole{1, 1'000'000});
        mapping.read("latency", condition.latency, service_time);
        mapping.read("errors", condition.errors, parse::Percentage{0, 100});
        return condition;
    }

    void read_service(const Value& entry) {
        entry.key_as([&](std::string_view name) {
            std::vector<std::string_view> names;
            for (const config::Upstream& upstream : config_.upstreams) names.push_back(upstream.policy.name);
            if (std::ranges::count(names, name) > 0) return true;
            entry.reading().faults.doubt("services");
            throw_unknown("an upstream of the configuration", name, names);
        });
        const Mapping mapping(entry);
        ServiceScript& script = scripts_[entry.key()];
        script.service.upstream = entry.key();
        mapping.require("instances", script.instances, instance_count, "3");
        static_cast<void>(mapping.require("workers", "8"));
        static_cast<void>(mapping.require("latency", "30ms"));
        read_condition(mapping).apply_to(script.health);
        mapping.read("spread", script.health.spread, parse::Percentage{0, 1000});
        mapping.read("contention", script.health.contention, parse::Percentage{0, 100});
        mapping.read("max_waiting", script.health.max_waiting, parse::count_or_zero);
        mapping.read("round_trip", script.service.round_trip, parse::duration);
        mapping.read("when_busy", script.service.discipline,
                     parse::one_of<plan::Discipline>(
                         {{"queue", plan::Discipline::queue}, {"share", plan::Discipline::share}}));
        if (const auto value = mapping.get("autoscale")) {
            const Mapping scaling(*value);
            Autoscaler& scaler = script.autoscaler.emplace(Autoscaler{instance_count.most});
            scaling.require("max_instances", scaler.max_instances,
                            parse::Whole{script.instances, instance_count.most}, "12");
            scaling.require("delay", scaler.delay, parse::duration, "90s");
            scaling.read("target", scaler.target, parse::Percentage{1, 100});
        }
    }

    const config::Route* read_route(const Mapping& mapping) const {
        const auto value = mapping.require("route", "/accounts");
        const config::Route* route =
            value ? value->as([&](auto text) { return find_route(text); }).value_or(nullptr) : nullptr;
        if (route != nullptr && !scripts_.contains(route->policy.upstream)) {
            value->fault(
                fmt::format("leads to the upstream \"{0}\", which is not under services; add it, as in "
                            "{0}: {{instances: 3, workers: 8, latency: 30ms}}",
                            route->policy.upstream),
                {"services"});
        }
        return route;
    }

    plan::Schedule<double> read_rates(const Mapping& mapping) const {
        double usual = 0;
        mapping.require("rate", usual, per_second, "500/s");
        std::vector<std::pair<Span, double>> changes;
        if (const auto list = mapping.get("changes"); list && !list->is_empty()) {
            for (const Value& item : list->some_items(most_items)) {
                const Mapping change(item);
                changes.emplace_back(read_span(change, true), 0);
                change.require("rate", changes.back().second, per_second, "1200/s");
            }
        }
        return rate_schedule(usual, std::move(changes), scenario_.length);
    }

    void read_stream(const Mapping& mapping) {
        const config::Route* route = read_route(mapping);
        plan::Stream& stream =
            scenario_.streams.emplace_back(plan::Stream{.keyed = true, .bytes = usual_bytes});
        mapping.read("tenant", stream.tenant, parse::line);
        stream.rate = read_rates(mapping);
        mapping.read("cost", stream.cost, parse::Number{0.001, 1000});
        mapping.read("timeout", stream.timeout, parse::timeout);
        mapping.read("tries", stream.tries, parse::Whole{1, 10});
        mapping.read("size", stream.bytes, parse::Size{1, std::uint64_t{1} << 30U});
        mapping.read("job", stream.job, [&](std::string_view text) {
            if (!parse::boolean(text)) return false;
            if (route == nullptr || route->jobs) return true;
            throw BadValue(
                "asks for a job on a route that takes none; add jobs to the route, or remove this");
        });
        if (stream.job && (mapping.has("timeout") || mapping.has("tries"))) {
            mapping.conflict({"timeout", "tries"},
                             "does not apply to a job, whose caller does not wait; remove it");
        }
        stream.safe =
            route == nullptr || route->methods.empty() || std::ranges::count(route->methods, "GET") > 0;
        stream.safe &= !stream.job;
        mapping.read("method", stream.safe, is_safe);
        if (route == nullptr) return;
        stream.route = route->policy.name;
        const Duration patience = std::min(route->policy.deadline, stream.timeout.value_or(longest_duration));
        const double requests = weigh(stream, patience * stream.tries);
        if (stream.job) weigh_jobs(*route, requests, stream.bytes);
    }

    // Returns how many requests it sends.
    double weigh(const plan::Stream& stream, Duration patience) {
        longest_patience_ = std::max(longest_patience_, patience);
        double requests = 0;
        double peak = 0;
        Duration end = scenario_.length;
        for (auto phase = stream.rate.rbegin(); phase != stream.rate.rend(); end = (phase++)->at) {
            requests += phase->value * to_seconds(end - phase->at);
            peak = std::max(peak, phase->value);
        }
        requests_ += requests * stream.tries;
        outstanding_ += std::min(requests, peak * to_seconds(patience));
        return requests;
    }

    // A job may wait for `start_within`, then one deadline for a slot, and run for another.
    void weigh_jobs(const config::Route& route, double jobs, std::uint64_t bytes) {
        const Duration wait =
            std::min<Duration>(route.jobs->start_within.value_or(0s) + 2 * route.policy.deadline, 1h);
        longest_patience_ = std::max(longest_patience_, wait);
        outstanding_ +=
            std::min(jobs, static_cast<double>(route.jobs->max_bytes) / static_cast<double>(bytes)) /
            jobs_per_call;
        requests_ += to_seconds(scenario_.length) * scenario_.replicas;  // for the surveys of its backlog
    }

    void read_fault(const Mapping& mapping) {
        ServiceScript* script = nullptr;
        if (const auto value = mapping.require("service", "NAME")) {
            value->read(script, [&](std::string_view text) -> ServiceScript* {
                std::vector<std::string_view> names;
                for (auto& [name, known] : scripts_) {
                    if (name == config::trim(text)) return &known;
                    names.push_back(name);
                }
                if (value->reading().faults.doubts({"services"})) return nullptr;
                throw_unknown("under services", text, names);
            });
        }
        Fault fault{.span = read_span(mapping, true), .condition = read_condition(mapping)};
        mapping.read("state", fault.condition.mode,
                     parse::one_of<plan::Mode>({{"down", plan::Mode::down},
                                                {"hung", plan::Mode::hung},
                                                {"stalled", plan::Mode::stalled},
                                                {"up", plan::Mode::up}}));
        mapping.read_list("instance", fault.instances,
                          parse::Whole{1, script != nullptr ? script->most_instances() : instance_count.most},
                          instance_count.most);
        if (fault.condition.wording().empty()) {
            mapping.conflict({"state", "latency", "workers", "errors"},
                             "changes nothing; add a state, latency, workers or errors, as in state: down");
        }
        if (script != nullptr) script->faults.push_back(std::move(fault));
    }

    // The streams and the span that an objective is about, in its wording too.
    Objective read_scope(const Mapping& mapping) const {
        std::optional<std::string> route;
        std::optional<std::string> tenant;
        mapping.read("route", route, [&](auto text) { return find_route(text)->policy.name; });
        mapping.read("tenant", tenant, parse::line);
        Objective scope{.span = read_span(mapping, false)};
        bool route_unknown = false;
        for (const plan::Stream& stream : scenario_.streams) {
            scope.streams.push_back(stream.route == route.value_or(stream.route) &&
                                    stream.tenant == tenant.value_or(stream.tenant));
            route_unknown |= stream.route.empty();
        }
        if (!scope.streams.empty() && !route_unknown && std::ranges::count(scope.streams, true) == 0) {
            mapping.conflict({"tenant", "route"},
                             "matches nothing under traffic; check the route and the tenant");
        }
        if (tenant) scope.wording += " from " + *tenant;
        if (route) scope.wording += " to " + *route;
        if (mapping.has("at") || mapping.has("for")) {
            scope.wording += fmt::format(" between {} and {}", time_text(scope.span.from),
                                         time_text(std::min(scope.span.until, scenario_.length)));
        }
        return scope;
    }

    // Its wording so far is that of its scope.
    void demand_useful(Objective objective) {
        objective.wording =
            fmt::format("{:.6g}% of requests{} are useful{}", 100 * objective.share, objective.wording,
                        objective.within ? " within " + time_text(*objective.within) : "");
        study_.objectives.push_back(std::move(objective));
    }

    // Those of the configuration, which are about replies and not about jobs.
    void adopt_objectives() {
        for (const config::Route& route : config_.routes) {
            if (!route.objective) continue;
            Objective objective{.wording = " to " + route.policy.name,
                                .share = route.objective->useful,
                                .within = route.objective->within};
            for (const plan::Stream& stream : scenario_.streams)
                objective.streams.push_back(stream.route == route.policy.name && !stream.job);
            if (std::ranges::count(objective.streams, true) > 0) demand_useful(std::move(objective));
        }
    }

    void read_objective(const Mapping& mapping) {
        Objective useful = read_scope(mapping);
        Objective quick = useful;
        mapping.read("useful", useful.share, parse::Percentage{0, 100});
        mapping.read("within", useful.within, parse::timeout);
        mapping.read("p99", quick.within, parse::timeout);
        if (mapping.has("useful")) {
            demand_useful(std::move(useful));
        } else if (mapping.has("within") || !mapping.has("p99")) {
            mapping.conflict({"useful", "p99"}, "states no share; add one, as in useful: 99%");
        }
        if (!quick.within) return;
        quick.share = 0.99;
        quick.of_useful = true;
        quick.wording =
            fmt::format("99% of useful requests{} take at most {}", quick.wording, time_text(*quick.within));
        study_.objectives.push_back(std::move(quick));
    }

    void check_size(const Mapping& top) const {
        double instances = 0;
        for (const auto& [name, script] : scripts_) instances += script.most_instances();
        if (instances * scenario_.replicas > most_instances_seen) {
            top.conflict({"services"},
                         fmt::format("has {} instances for each of {} replicas, and the limit of the "
                                     "product is {}; use fewer, with more workers each",
                                     figure(instances), scenario_.replicas, figure(most_instances_seen)));
        }
        if (requests_ > most_requests) {
            top.conflict({"traffic"},
                         fmt::format("comes to {} requests, and the limit is {}; shorten the duration, "
                                     "or scale rates and workers down together",
                                     figure(requests_), figure(most_requests)));
        } else if (outstanding_ > most_outstanding) {
            top.conflict({"traffic"},
                         fmt::format("could have {} requests waiting at once, and the limit is {}; give "
                                     "the callers a timeout, or scale rates and workers down together",
                                     figure(outstanding_), figure(most_outstanding)));
        }
    }

    const config::Config& config_;
    Study study_;
    plan::Scenario& scenario_ = study_.scenario;
    std::map<std::string, ServiceScript> scripts_;
    Duration longest_patience_{};
    double requests_ = 0;
    double outstanding_ = 0;
};

const config::Schema& scenario_schema() {
    static const config::Schema known =
        config::survey([](const Value& root) { Reader(config::Config()).read(root); });
    return known;
}

}  // namespace

Study load_study(const std::filesystem::path& file, const config::Config& config) {
    Reader reader(config);
    config::read_document(config::file_bytes(file), file, {scenario_schema, "duration, services and traffic"},
                          [&](const Value& root) { reader.read(root); });
    return std::move(reader).finish();
}

}  // namespace stopbank::forecast
