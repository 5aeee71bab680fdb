#include "forecast/calculations.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "config/load.hpp"
#include "config/scalars.hpp"
#include "plan/capacity.hpp"

namespace stopbank::forecast {
namespace {

namespace parse = config::parse;
using Answer = Calculation::Answer;
using Inputs = Calculation::Inputs;

// A hundred to the hundredth still fits a double.
constexpr parse::Whole up_to_a_hundred{1, 100};
constexpr parse::Whole any_replicas{1, 1'000'000};

template <class Parser>
auto given(const Inputs& inputs, const std::string& option, const Parser& parser)
    -> std::optional<decltype(parser(""))> {
    const std::optional<std::string>& written = inputs.at(option);
    if (!written) return std::nullopt;
    try {
        return parser(*written);
    } catch (const config::BadValue& bad) {
        throw config::Invalid(fmt::format("{}: {}", option, config::describe(*written, bad)));
    }
}

double service_rate(std::string_view written) {
    const double rate = per_second(written);
    if (rate == 0)
        throw config::BadValue("serves nothing, so no job would ever start; give a rate above zero");
    return rate;
}

template <class... Values>
void say(std::string& working, std::string_view topic, fmt::format_string<Values...> form,
         Values&&... values) {
    working += fmt::format("{:<11}{}\n", topic, fmt::format(form, std::forward<Values>(values)...));
}

std::string rate_text(double rate) {
    return figure(rate) + "/s";
}

void explain_backlog(std::string& working, const plan::Burst& burst) {
    const std::string service = rate_text(burst.service);
    if (burst.backlog() == 0) {
        say(working, "Backlog", "None: {} for {} adds nothing to a queue that is served at {}.",
            rate_text(burst.arrivals), time_text(burst.length), service);
        return;
    }
    say(working, "Backlog", "({} arriving - {} served) x {} = {} jobs when the burst ends.",
        rate_text(burst.arrivals), service, time_text(burst.length), figure(burst.backlog()));
    say(working, "Wait", "The last of them waits {} / {} = {} to start.", figure(burst.backlog()), service,
        time_text(burst.tail_wait_s()));
}

void explain_drain(std::string& working, const plan::Burst& burst) {
    if (const auto drain = burst.drain_s(); !drain) {
        say(working, "Drain", "Never: {} go on arriving and only {} are served, so the backlog {}.",
            rate_text(burst.after), rate_text(burst.service),
            burst.after > burst.service ? "grows" : "stays");
    } else if (*drain > 0) {
        say(working, "Drain", "{} / ({} served - {} still arriving) = {} after the burst.",
            figure(burst.backlog()), rate_text(burst.service), rate_text(burst.after), time_text(*drain));
    }
}

void explain_objective(std::string& working, const plan::Burst& burst, Duration objective) {
    const double safe = plan::safe_backlog(burst.service, objective);
    const bool met = burst.starts_all_within(objective);
    say(working, "Objective", "{}: a job starts within {} only behind at most {} x {} = {} others.",
        met ? "Met" : "Missed", time_text(objective), rate_text(burst.service), time_text(objective),
        figure(safe));
    if (met) return;
    const double enough =
        burst.arrivals * (burst.length == Duration::zero()
                              ? 0
                              : to_seconds(burst.length) / to_seconds(burst.length + objective));
    say(working, "", "To meet it, refuse what would queue beyond that, or serve {}.",
        rate_text(std::max(enough, burst.after)));
}

Answer queue(const Inputs& inputs) {
    const plan::Burst burst{.arrivals = given(inputs, "--arrivals", per_second).value(),
                            .service = given(inputs, "--service", service_rate).value(),
                            .length = given(inputs, "--burst", parse::duration).value(),
                            .after = given(inputs, "--after", per_second).value_or(0)};
    const auto size = given(inputs, "--job-size", parse::Size{});
    const auto objective = given(inputs, "--start-within", parse::duration);
    const double bytes = burst.backlog() * static_cast<double>(size.value_or(0));

    std::string working;
    explain_backlog(working, burst);
    if (bytes > 0) {
        say(working, "Storage", "{} x {} = {}.", figure(burst.backlog()),
            size_text(static_cast<double>(*size)), size_text(bytes));
    }
    explain_drain(working, burst);
    if (objective) explain_objective(working, burst, *objective);
    return {
        working,
        Json::object({
            {"backlog_jobs", burst.backlog()},
            {"backlog_bytes", size ? Json(std::ceil(plan::tidy(bytes))) : Json()},
            {"tail_wait_s", burst.tail_wait_s()},
            {"drain_s", burst.drain_s()},
            {"objective_met", objective ? Json::truth(burst.starts_all_within(*objective)) : Json()},
            {"max_safe_backlog", objective ? Json(plan::safe_backlog(burst.service, *objective)) : Json()},
        })};
}

Answer pool(const Inputs& inputs) {
    const plan::Pool pool{.arrivals = given(inputs, "--arrivals", per_second).value(),
                          .latency = given(inputs, "--latency", parse::duration).value(),
                          .slots = given(inputs, "--slots", parse::count).value(),
                          .replicas = given(inputs, "--replicas", any_replicas).value_or(1)};
    const auto waiting = pool.waiting();
    Json::Members members{{"mean_occupancy", pool.occupancy()},
                          {"aggregate_slots", pool.all_slots()},
                          {"sustainable", Json::truth(waiting.has_value())}};
    std::string working;
    say(working, "Demand", "{} x {} = {} calls in flight on average (Little's law).",
        rate_text(pool.arrivals), time_text(pool.latency), figure(pool.occupancy()));
    say(working, "Slots", "{} in each replica x {} = {}, all of which the dependency must be able to take.",
        figure(pool.slots), figure(pool.replicas), figure(pool.all_slots()));
    if (!waiting) {
        const double ceiling = pool.all_slots() / to_seconds(pool.latency);
        say(working, "Verdict",
            "Not sustainable: the slots finish at most {} / {} = {}, so the queue only grows.",
            figure(pool.all_slots()), time_text(pool.latency), rate_text(ceiling));
        say(working, "", "Refuse what is beyond that, or give each replica more than {} slots.",
            figure(std::floor(pool.occupancy() / pool.replicas)));
        return {working, Json::object(members)};
    }
    say(working, "Verdict", "Sustainable: the slots are {} busy.",
        percent(pool.occupancy() / pool.all_slots()));
    say(working, "Waiting", "{} of calls find every slot of their replica busy (Erlang C).",
        percent(waiting->chance));
    if (waiting->p99_s > 0) {
        say(working, "", "The mean wait is {}, and one call in 100 waits more than {}.",
            time_text(waiting->mean_s), time_text(waiting->p99_s));
    }
    members.insert(members.end(), {{"wait_probability", waiting->chance},
                                   {"mean_wait_s", waiting->mean_s},
                                   {"tail_wait_s", waiting->p99_s}});
    return {working, Json::object(members)};
}

Answer retries(const Inputs& inputs) {
    const std::uint32_t layers = given(inputs, "--layers", up_to_a_hundred).value();
    const double attempts = given(inputs, "--attempts", up_to_a_hundred).value();
    const auto budget = given(inputs, "--budget", parse::Percentage{0, 10'000});
    const double worst = plan::amplification(attempts, layers);
    Json::Members members{{"worst_case_attempts", worst}};
    std::string working;
    say(working, "Worst case",
        "Each layer repeats all that is below it: {}^{} = {} attempts for one request.", attempts, layers,
        figure(worst));
    if (budget) {
        const double each = std::min(attempts, 1 + *budget);
        const double bound = plan::amplification(each, layers);
        say(working, "Budget", "With retries held to {}% of first attempts: {}^{} = {} on average, at most.",
            figure(100 * *budget), figure(each), layers, figure(bound));
        members.emplace_back("budgeted_attempts", bound);
    }
    return {working, Json::object(members)};
}

Answer deadline(const Inputs& inputs) {
    const Duration total = given(inputs, "--total", parse::duration).value();
    const Duration elapsed = given(inputs, "--elapsed", parse::duration).value_or(Duration::zero());
    const Duration reserve = given(inputs, "--reserve", parse::duration).value_or(Duration::zero());
    const Duration remaining = plan::time_left(total, elapsed);
    const Duration dependency = plan::time_left(remaining, reserve);
    std::string working;
    say(working, "Remaining", "{} less the {} that have passed leaves {}.", time_text(total),
        time_text(elapsed), time_text(remaining));
    say(working, "Dependency", "{} less a reserve of {} leaves {}{}.", time_text(remaining),
        time_text(reserve), time_text(dependency),
        dependency > Duration::zero() ? " for the call, its retries included"
                                      : ": refuse now, and call nothing");
    return {working,
            Json::object({{"remaining_s", to_seconds(remaining)}, {"dependency_s", to_seconds(dependency)}})};
}

}  // namespace

double per_second(std::string_view written) {
    // A limit of zero makes no sense, so the configuration's parser has no such rate.
    written = config::trim(written);
    const std::size_t zeros = std::min(written.find_first_not_of("0."), written.size());
    const std::string_view rest = written.substr(zeros);
    if (written.starts_with('0') && (rest.empty() || !config::is_digit(rest.front()))) {
        if (!rest.empty()) parse::rate("1" + std::string(rest));
        return 0;
    }
    const parse::Rate rate = parse::rate(written);
    return rate.count / to_seconds(rate.period);
}

std::span<const Calculation> calculations() {
    static const std::vector<Calculation> all{
        {"queue",
         "The backlog that a burst leaves, and how long it takes to drain",
         {{"--arrivals", "RATE", "Arrivals during the burst, as in 1200/s"},
          {"--service", "RATE", "What the service completes"},
          {"--burst", "DURATION", "How long the burst lasts, as in 60s"},
          {"--after", "RATE", "Arrivals once it is over (0/s)", false},
          {"--job-size", "SIZE", "The size of one job, as in 2KB", false},
          {"--start-within", "DURATION", "The longest that a job should wait", false}},
         queue},
        {"pool",
         "Whether a pool of slots can carry a load, and how long calls wait for one",
         {{"--arrivals", "RATE", "Calls to all replicas together, as in 500/s"},
          {"--latency", "DURATION", "How long a call holds a slot on average, as in 400ms"},
          {"--slots", "N", "Slots in each replica"},
          {"--replicas", "N", "Replicas (1)", false}},
         pool},
        {"retries",
         "How far retries at several layers multiply a request",
         {{"--layers", "N", "Layers that retry"},
          {"--attempts", "N", "Attempts at each, the first included"},
          {"--budget", "PERCENTAGE", "Each layer's retries as a share of its first attempts", false}},
         retries},
        {"deadline",
         "The time that is left for a dependency",
         {{"--total", "DURATION", "The request's deadline, as in 1s"},
          {"--elapsed", "DURATION", "What has passed (0s)", false},
          {"--reserve", "DURATION", "What is kept back for handling the reply (0s)", false}},
         deadline},
    };
    return all;
}

}  // namespace stopbank::forecast
