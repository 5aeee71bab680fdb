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
#include "forecast/objectives.hpp"
#include "forecast/script.hpp"
#include "forecast/terms.hpp"
#include "forecast/workload.hpp"

namespace stopbank::forecast {
namespace {

using namespace std::chrono_literals;
using config::BadValue;
using config::Mapping;
using config::Value;
namespace parse = config::parse;

// These keep a run within a few minutes.
constexpr Duration longest_run = 24h * 7;
constexpr std::size_t most_services = 50;
constexpr parse::Whole instance_count{1, 1000};
constexpr parse::Whole replica_count{1, 100};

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
        if (const auto traffic = top.require("traffic", "[{route: /, rate: 500/s}]")) {
            for (const Value& item : traffic->some_items(most_items)) read_stream(Mapping(item));
        }
        for (const Value& item : any_items(top, "faults")) read_fault(Mapping(item));
        read_objectives(top, config_, study_);
        double instances = 0;
        for (const auto& [name, script] : scripts_) instances += script.most_instances();
        workload_.check(top, instances);
    }

    // Only if there was no fault.
    Study finish() && {
        scenario_.step = step_for(scenario_.length);
        study_.settled = scenario_.length + workload_.longest_patience() + 1s;
        for (const plan::Stream& stream : scenario_.streams) {
            scripts_.at(find_route(config_, stream.route)->policy.upstream).streams.push_back(&stream);
        }
        for (const auto& [name, script] : scripts_) stage(script, study_);
        std::ranges::stable_sort(study_.incidents, {}, [](const Incident& one) { return one.span.from; });
        return std::move(study_);
    }

private:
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
            if (std::ranges::contains(names, name)) return true;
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
            value ? value->as([&](const auto& text) { return find_route(config_, text); }).value_or(nullptr)
                  : nullptr;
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
        for (const Value& item : any_items(mapping, "changes")) {
            const Mapping change(item);
            changes.emplace_back(read_span(change, scenario_.length, true), 0);
            change.require("rate", changes.back().second, per_second, "1200/s");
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
            route == nullptr || route->methods.empty() || std::ranges::contains(route->methods, "GET");
        stream.safe &= !stream.job;
        mapping.read("method", stream.safe, is_safe);
        if (route == nullptr) return;
        stream.route = route->policy.name;
        workload_.add(stream, *route);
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
        Fault fault{.span = read_span(mapping, scenario_.length, true), .condition = read_condition(mapping)};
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

    const config::Config& config_;
    Study study_;
    plan::Scenario& scenario_ = study_.scenario;
    std::map<std::string, ServiceScript> scripts_;
    Workload workload_{scenario_};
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
