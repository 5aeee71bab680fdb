#include "forecast/summary.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

namespace stopbank::forecast {
namespace {

std::string latency_text(const Histogram& latency, double quantile) {
    const auto seconds = latency.at(quantile);
    return seconds ? time_text(*seconds) : "-";
}

std::string useful_text(const plan::Tally& tally) {
    const Outcomes outcomes(tally);
    return tally.offered > 0 ? percent(outcomes.share(outcomes.useful)) : "-";
}

Table totals(const Forecast& forecast) {
    Table table{"Outcomes", {{"", "Protected", "Unprotected"}}};
    const auto add = [&](std::string name, const auto& cell) {
        table.rows.push_back({std::move(name), cell(forecast.sides[0]), cell(forecast.sides[1])});
    };
    const auto add_part = [&](const std::string& name, const auto& part_of) {
        add(name, [&](const Side& side) {
            const plan::Tally tally = side.report.total();
            const double part = part_of(tally);
            return part > 0 ? fmt::format("{} ({})", figure(part), percent(Outcomes(tally).share(part)))
                            : "0";
        });
    };
    add("Offered", [](const Side& side) { return figure(Outcomes(side.report.total()).offered); });
    add_part("Useful", [](const plan::Tally& tally) { return Outcomes(tally).useful; });
    add_part("Refused", [](const plan::Tally& tally) { return Outcomes(tally).refused; });
    for (std::size_t index = 0; index < refusal_names.size(); ++index) {
        plan::Tally alone;
        alone.offered = alone.refusals.at(index) = forecast.sides[0].report.total().refusals.at(index);
        if (Outcomes(alone).refused == 0) continue;
        add_part(fmt::format("  {}", refusal_names.at(index)),
                 [&](const plan::Tally& tally) { return static_cast<double>(tally.refusals.at(index)); });
    }
    add_part("Unanswered", [](const plan::Tally& tally) { return Outcomes(tally).unanswered; });
    add_part("Failed", [](const plan::Tally& tally) { return Outcomes(tally).failed; });
    add("Median of useful", [](const Side& side) { return latency_text(side.latency, 0.5); });
    add("p99 of useful", [](const Side& side) { return latency_text(side.latency, 0.99); });
    add("Attempts sent", [](const Side& side) { return figure(static_cast<double>(side.report.attempts)); });
    return table;
}

Table traffic(const Forecast& forecast) {
    Table table{"Traffic", {{"Route", "Tenant", "Offered", "Useful", "p99", "Useful unprotected", "p99"}}};
    const auto& [with, without] = forecast.sides;
    for (std::size_t index = 0; index < forecast.study.scenario.streams.size(); ++index) {
        const plan::Stream& stream = forecast.study.scenario.streams[index];
        const plan::Tally tally = with.of_stream(index);
        table.rows.push_back(
            {stream.route, stream.tenant.empty() ? "-" : stream.tenant, figure(Outcomes(tally).offered),
             useful_text(tally), latency_text(with.latency_by_stream[index], 0.99),
             useful_text(without.of_stream(index)), latency_text(without.latency_by_stream[index], 0.99)});
    }
    return table;
}

Table backlogs(const Forecast& forecast) {
    Table table{"Jobs",
                {{"Jobs of", "Accepted", "Most waiting", "Most stored", "Longest wait", "Unfinished"}}};
    for (const BacklogFigures& jobs : forecast.sides[0].backlogs) {
        table.rows.push_back({jobs.route, figure(static_cast<double>(jobs.accepted)),
                              figure(static_cast<double>(jobs.most_jobs)),
                              size_text(static_cast<double>(jobs.most_bytes)), time_text(jobs.longest_wait),
                              figure(static_cast<double>(jobs.unfinished))});
    }
    return table;
}

Table incidents(const Forecast& forecast) {
    Table table{"Events", {{"From", "Until", "Service", "Event"}}};
    for (const auto& [span, upstream, what] : forecast.study.incidents) {
        table.rows.push_back(
            {time_text(span.from), span.until > span.from ? time_text(span.until) : "-", upstream, what});
    }
    return table;
}

Table objectives(const Forecast& forecast) {
    Table table{"Objectives", {{"Objective", "Protected", "Unprotected"}}};
    for (std::size_t index = 0; index < forecast.study.objectives.size(); ++index) {
        const Objective& objective = forecast.study.objectives[index];
        auto& row = table.rows.emplace_back(1, objective.wording);
        for (const Side& side : forecast.sides) {
            const Verdict& verdict = side.verdicts[index];
            row.push_back(fmt::format("{} ({})", verdict.meets(objective) ? "met" : "MISSED",
                                      verdict.counted > 0 ? percent(verdict.share()) : "none to count"));
        }
    }
    return table;
}

Json::Members members_of(const plan::Tally& tally, const Histogram& latency) {
    const Outcomes outcomes(tally);
    Json::Members reasons;
    for (const auto [reason, count] : std::views::zip(refusal_names, tally.refusals)) {
        if (count > 0) reasons.emplace_back(reason, static_cast<double>(count));
    }
    return {{"offered", outcomes.offered},     {"useful", outcomes.useful},
            {"refused", outcomes.refused},     {"unanswered", outcomes.unanswered},
            {"failed", outcomes.failed},       {"useful_share", outcomes.share(outcomes.useful)},
            {"p50_s", latency.at(0.5)},        {"p99_s", latency.at(0.99)},
            {"reasons", Json::object(reasons)}};
}

Json describe(const Side& side, const plan::Scenario& scenario) {
    std::vector<Json> streams;
    for (std::size_t index = 0; index < scenario.streams.size(); ++index) {
        Json::Members members = members_of(side.of_stream(index), side.latency_by_stream[index]);
        members.insert(members.begin(), {{"route", Json::string(scenario.streams[index].route)},
                                         {"tenant", Json::string(scenario.streams[index].tenant)}});
        streams.push_back(Json::object(members));
    }
    std::vector<Json> timeline;
    for (std::size_t index = 0; index < side.report.timeline.size(); ++index) {
        Json::Members members = members_of(side.report.timeline[index].total(), side.latency_by_step[index]);
        members.emplace(members.begin(), "at_s", to_seconds(scenario.step) * static_cast<double>(index));
        timeline.push_back(Json::object(members));
    }
    std::vector<Json> routes;
    for (const BacklogFigures& jobs : side.backlogs) {
        routes.push_back(Json::object({{"route", Json::string(jobs.route)},
                                       {"accepted", static_cast<double>(jobs.accepted)},
                                       {"most_waiting", static_cast<double>(jobs.most_jobs)},
                                       {"most_bytes", static_cast<double>(jobs.most_bytes)},
                                       {"longest_wait_s", to_seconds(jobs.longest_wait)},
                                       {"unfinished", static_cast<double>(jobs.unfinished)}}));
    }
    Json::Members members = members_of(side.report.total(), side.latency);
    members.insert(members.end(), {{"attempts", static_cast<double>(side.report.attempts)},
                                   {"share_of_ideal", side.report.share_of_ideal()},
                                   {"traffic", Json::array(streams)},
                                   {"jobs", Json::array(routes)},
                                   {"timeline", Json::array(timeline)}});
    return Json::object(members);
}

}  // namespace

std::string preamble(const Forecast& forecast) {
    const plan::Scenario& scenario = forecast.study.scenario;
    return fmt::format(
        "{} against {}: {}, {} replica{}, seed {}.\nUnprotected is a plain proxy with the same "
        "deadlines and balancing: no limits, queue, retries, breaker or jobs.",
        forecast.file, forecast.scenario_file, time_text(scenario.length), scenario.replicas,
        scenario.replicas == 1 ? "" : "s", forecast.seed);
}

std::string conclusion(const Forecast& forecast) {
    const plan::Tally total = forecast.sides[0].report.total();
    std::string result = total.offered == 0
                             ? "No request arrived."
                             : fmt::format("{} of requests were useful with protection, and {} without.",
                                           useful_text(total), useful_text(forecast.sides[1].report.total()));
    if (forecast.study.objectives.empty()) return result;
    return result + (forecast.objectives_met() ? " Every objective is met." : " An objective is missed.");
}

std::vector<Table> tables(const Forecast& forecast) {
    std::vector<Table> all{totals(forecast), traffic(forecast), backlogs(forecast), incidents(forecast),
                           objectives(forecast)};
    Table& left_out = all.emplace_back(Table{"Not modelled", {{"Not modelled"}}});
    for (const std::string& sentence : forecast.not_modelled) left_out.rows.push_back({sentence});
    std::erase_if(all, [](const Table& table) { return table.rows.size() == 1; });
    return all;
}

Json as_json(const Forecast& forecast) {
    const Study& study = forecast.study;
    std::vector<Json> judged;
    for (const auto [objective, verdict] : std::views::zip(study.objectives, forecast.sides[0].verdicts)) {
        judged.push_back(Json::object({{"objective", Json::string(objective.wording)},
                                       {"wanted", objective.share},
                                       {"reached", verdict.counted > 0 ? Json(verdict.share()) : Json()},
                                       {"met", Json::truth(verdict.meets(objective))}}));
    }
    std::vector<Json> left_out;
    for (const std::string& sentence : forecast.not_modelled) left_out.push_back(Json::string(sentence));
    return Json::object({{"duration_s", to_seconds(study.scenario.length)},
                         {"step_s", to_seconds(study.scenario.step)},
                         {"seed", static_cast<double>(forecast.seed)},
                         {"objectives_met", Json::truth(forecast.objectives_met())},
                         {"objectives", Json::array(judged)},
                         {"not_modelled", Json::array(left_out)},
                         {"protected", describe(forecast.sides[0], study.scenario)},
                         {"unprotected", describe(forecast.sides[1], study.scenario)}});
}

}  // namespace stopbank::forecast
