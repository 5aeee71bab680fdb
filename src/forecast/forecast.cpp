#include "forecast/forecast.hpp"

#include <algorithm>
#include <cmath>
#include <future>

#include "config/load.hpp"
#include "forecast/model.hpp"
#include "plan/capacity.hpp"
#include "plan/simulate.hpp"

namespace stopbank::forecast {
namespace {

constexpr double buckets_per_doubling = 32;
constexpr double least_latency_s = 1e-6;

double count_of(const plan::Tally& tally, Refusal reason) {
    return static_cast<double>(tally.refusals.at(std::to_underlying(reason)));
}

void witness(Side& side, const Study& study, const plan::Ending& ending) {
    if (ending.useful_after) side.latency_by_stream[ending.stream].add(*ending.useful_after);
    if (ending.useful_after && !study.scenario.streams[ending.stream].job) {
        side.latency.add(*ending.useful_after);
        side.latency_by_step[ending.arrived / study.scenario.step].add(*ending.useful_after);
    }
    for (const std::size_t index : study.objectives_by_stream[ending.stream]) {
        const Objective& objective = study.objectives[index];
        if (!objective.span.holds(ending.arrived)) continue;
        Verdict& verdict = side.verdicts[index];
        if (ending.useful_after || !objective.of_useful) ++verdict.counted;
        if (ending.useful_after && ending.useful_after <= objective.within.value_or(Duration::max()))
            ++verdict.good;
    }
}

plan::RunOptions prepare(Side& side, const Study& study, std::uint64_t seed) {
    side.latency_by_step.resize((study.scenario.length - Duration(1)) / study.scenario.step + 1);
    side.latency_by_stream.resize(study.scenario.streams.size());
    side.verdicts.resize(study.objectives.size());
    return {.seed = seed, .witness = [&](const plan::Ending& ending) { witness(side, study, ending); }};
}

}  // namespace

void Histogram::add(Duration latency) {
    const double doublings = std::log2(std::max(to_seconds(latency) / least_latency_s, 1.0));
    const auto bucket = static_cast<std::size_t>(doublings * buckets_per_doubling);
    if (bucket >= counts_.size()) counts_.resize(bucket + 1);
    ++counts_[bucket];
    ++total_;
}

std::optional<double> Histogram::at(double quantile) const {
    double left = quantile * static_cast<double>(total_);
    for (std::size_t bucket = 0; bucket < counts_.size(); ++bucket) {
        left -= counts_[bucket];
        if (left > 0) continue;
        const double middle =
            least_latency_s * std::exp2((static_cast<double>(bucket) + 0.5) / buckets_per_doubling);
        const double digit = std::pow(10, std::floor(std::log10(middle)) - 2);
        return std::round(middle / digit) * digit;
    }
    return std::nullopt;
}

Outcomes::Outcomes(const plan::Tally& tally)
    : offered(static_cast<double>(tally.offered)),
      useful(static_cast<double>(tally.useful)),
      unanswered(static_cast<double>(tally.silent) + count_of(tally, Refusal::deadline_exceeded) +
                 count_of(tally, Refusal::outcome_unknown)),
      failed(static_cast<double>(tally.failed) + count_of(tally, Refusal::upstream_failed)),
      refused(offered - useful - unanswered - failed) {}

bool Verdict::meets(const Objective& objective) const {
    return counted > 0 && plan::tidy(share()) >= plan::tidy(objective.share);
}

plan::Tally Side::of_stream(std::size_t index) const {
    plan::Tally sum;
    for (const plan::Moment& moment : report.timeline) sum += moment.streams[index];
    return sum;
}

bool Forecast::objectives_met() const {
    return std::ranges::equal(sides[0].verdicts, study.objectives, &Verdict::meets);
}

Forecast make_forecast(const std::string& file, const std::string& scenario_file, std::uint64_t seed) {
    const auto [config, document] = config::load_policies(file);
    Forecast forecast{file, scenario_file, seed, load_study(scenario_file, config),
                      not_modelled(Outline(*document))};
    const Study& study = forecast.study;
    const PolicySettings settings = settings_for(config, study.scenario);

    auto plain = std::async(std::launch::async, [&] {
        return plan::simulate(without_protection(settings), study.scenario,
                              prepare(forecast.sides[1], study, seed));
    });
    Side& side = forecast.sides[0];
    plan::RunOptions options = prepare(side, study, seed);
    options.adapt = [&](PolicySettings& own, std::uint32_t replica) {
        take_fleet_share(own, replica, study.scenario.replicas);
    };
    add_depot(options, config, study, side.backlogs);
    side.report = plan::simulate(settings, study.scenario, options);
    forecast.sides[1].report = plain.get();
    return forecast;
}

}  // namespace stopbank::forecast
