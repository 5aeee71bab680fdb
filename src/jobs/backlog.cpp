#include "jobs/backlog.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stopbank::jobs {
namespace {

using namespace std::chrono_literals;

// A job that has waited this long is waiting for the service, not merely for its claim to be committed.
constexpr Duration backlogged_after = 100ms;
// Fewer say too little about a rate.
constexpr double least_completions = 3;
constexpr Duration rate_lifetime = 60s;
// The rest of the objective is left for error in the rate, and for the wait for a slot.
constexpr double planned_share = 0.8;
constexpr Duration longest_advice = 60s;
// A census reads each queued job in about 0.2 microseconds, so this keeps it to 2% of the store's time.
constexpr Duration census_pause_per_job = 10us;

double fading_over(Duration period, Duration horizon) {
    return std::exp(-to_seconds(period) / to_seconds(horizon));
}

}  // namespace

void CompletionRate::observe(double completed, Duration period, bool backlogged, Duration horizon,
                             TimePoint now) {
    const double seconds = to_seconds(period);
    if (!backlogged && (!per_second(now) || completed <= *per_second(now) * seconds)) return;
    // An outage, or a time long past, says nothing about a service that is completing jobs now.
    if (now > trusted_until_ || (completed > 0 && completed_ < 0.5)) completed_ = seconds_ = 0;
    const double fading = fading_over(period, horizon);
    completed_ = completed_ * fading + completed;
    seconds_ = seconds_ * fading + seconds;
    trusted_until_ = now + rate_lifetime;
}

std::optional<double> CompletionRate::per_second(TimePoint now) const {
    if (now > trusted_until_ || completed_ < least_completions || seconds_ <= 0) return std::nullopt;
    return completed_ / seconds_;
}

// In seconds.
double Backlog::predicted_wait(const Submitter& submitter, double rate, TimePoint now) const {
    const auto fair = counted_at_ == never ? std::nullopt : shares_.wait(submitter, {rate, throughput_});
    if (fair) return *fair - to_seconds(now - counted_at_);
    const auto ahead = static_cast<double>(tally_.waiting + in_survey_.jobs + since_survey_.jobs);
    return ahead / rate - to_seconds(now - surveyed_at_);
}

std::optional<Duration> Backlog::judge(std::int64_t bytes, const Submitter& submitter,
                                       const config::Jobs& settings, TimePoint now) const {
    const std::int64_t held = tally_.bytes + in_survey_.bytes + since_survey_.bytes;
    if (static_cast<std::uint64_t>(held + bytes) > settings.max_bytes) return Duration(1s);
    if (!settings.start_within) return std::nullopt;

    const Duration objective = *settings.start_within;
    const auto rate = rate_.per_second(now);
    if (!rate) {
        const bool missed = backlogged_surveys_ > 1 && oldest_ > objective;
        return missed ? std::optional(std::min(objective, longest_advice)) : std::nullopt;
    }
    const double excess = predicted_wait(submitter, *rate, now) - planned_share * to_seconds(objective);
    return excess > 0 ? std::optional(std::min(from_seconds(excess), longest_advice)) : std::nullopt;
}

std::optional<Duration> Backlog::refusal(std::int64_t bytes, const Submitter& submitter,
                                         const config::Jobs& settings, TimePoint now) const {
    const std::lock_guard lock(mutex_);
    return judge(bytes, submitter, settings, now);
}

std::optional<Duration> Backlog::admit(std::int64_t bytes, const Submitter& submitter,
                                       const config::Jobs& settings, TimePoint now) {
    const std::lock_guard lock(mutex_);
    objective_ = settings.start_within;
    if (const auto wait = judge(bytes, submitter, settings, now)) return wait;
    since_survey_ = {since_survey_.jobs + 1, since_survey_.bytes + bytes};
    if (objective_) shares_.on_admitted(submitter);
    return std::nullopt;
}

void Backlog::note_attempt(std::string_view tenant) {
    ++attempts;
    const std::lock_guard lock(mutex_);
    if (objective_) shares_.on_attempt(tenant);
}

bool Backlog::begin_survey(TimePoint now) {
    const std::lock_guard lock(mutex_);
    in_survey_ = std::exchange(since_survey_, {});
    if (!objective_) counted_at_ = never;
    const bool due = counted_at_ == never || now >= counted_at_ + tally_.waiting * census_pause_per_job;
    if (objective_ && due) shares_.begin_census();
    return objective_ && due;
}

void Backlog::end_survey(const store::RouteSurvey& survey, TimePoint now) {
    const std::lock_guard lock(mutex_);
    in_survey_ = {};
    oldest_ = survey.oldest.value_or(Duration::zero());
    backlogged_surveys_ = oldest_ >= backlogged_after ? std::min(backlogged_surveys_ + 1, 2) : 0;
    if (surveyed_at_ != never) {
        // Short enough to follow a change before the objective is missed.
        const Duration horizon = std::clamp<Duration>(objective_.value_or(10s) / 2, 1s, 60s);
        const auto completed =
            static_cast<double>(std::max<std::int64_t>(survey.tally.completed - tally_.completed, 0));
        const Duration period = now - surveyed_at_;
        rate_.observe(completed, period, backlogged_surveys_ > 0, horizon, now);
        const double fading = fading_over(period, horizon);
        if (period > Duration::zero())
            throughput_ = throughput_ * fading + (1 - fading) * completed / to_seconds(period);
        shares_.fade(fading);
    }
    if (survey.census) {
        shares_.end_census(*survey.census);
        counted_at_ = now;
    }
    tally_ = survey.tally;
    surveyed_at_ = now;
}

BacklogStatus Backlog::status(TimePoint now) const {
    const std::lock_guard lock(mutex_);
    BacklogStatus status{tally_, oldest_, rate_.per_second(now)};
    if (status.rate) status.drain_time = from_seconds(static_cast<double>(tally_.waiting) / *status.rate);
    if (tally_.waiting == 0) status.drain_time = Duration::zero();
    return status;
}

Backlog& Backlogs::of(std::string_view route) {
    const std::lock_guard lock(mutex_);
    const auto found = by_route_.find(route);
    return found != by_route_.end() ? found->second : by_route_[std::string(route)];
}

std::vector<std::pair<std::string, Backlog*>> Backlogs::all() {
    const std::lock_guard lock(mutex_);
    std::vector<std::pair<std::string, Backlog*>> found;
    for (auto& [route, backlog] : by_route_) found.emplace_back(route, &backlog);
    return found;
}

}  // namespace stopbank::jobs
