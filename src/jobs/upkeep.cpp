#include "jobs/upkeep.hpp"

#include "store/keys.hpp"

namespace stopbank::jobs {
namespace {

using namespace std::chrono_literals;

constexpr Duration survey_period = 100ms;
constexpr Duration thorough_period = 500ms;

}  // namespace

Upkeep::Upkeep(net::Loop& loop, store::Store& store, Backlogs& backlogs)
    : loop_(loop), store_(store), backlogs_(backlogs), timer_(loop, [this] { begin_round(); }) {
    timer_.set(loop.now());
}

void Upkeep::configure(std::shared_ptr<const gateway::Generation> generation) {
    generation_ = std::move(generation);
    thorough_at_ = loop_.now();
}

void Upkeep::begin_round() {
    const bool thorough = loop_.now() >= thorough_at_;
    store::RouteNames to_count;
    for (const auto& [route, backlog] : backlogs_.all()) {
        if (backlog->begin_survey(loop_.now())) to_count.insert(route);
    }
    store_.submit<Round>(
        loop_, {},
        [thorough, to_count, earlier = absences_, places = stray_places_, generation = generation_](
            store::Transaction& work, Round& round) {
            if (thorough) recover(work, earlier, round);
            tend(work, thorough, to_count, round);
            round.stray_places = places;
            if (thorough && generation)
                round.unfinished |= adopt_strays(work, *generation, round.surveys, round.stray_places);
        },
        [this, thorough](store::Commit commit, Round& round) {
            end_round(thorough, commit == store::Commit::done ? &round : nullptr);
        });
}

// An absence counts only for as long as this connection has watched it: what cut off one gateway may have cut
// off all of them.
void Upkeep::recover(store::Transaction& work, const Absences& earlier, Round& round) {
    const TimePoint now = net::read_clock();
    for (const store::Row& row : work.database.absent_processes(work.process)) {
        const std::int64_t process = row[0].number;
        const TimePoint since = earlier.contains(process) ? earlier.at(process) : now;
        if (now - std::max(since, work.database.opened_at) < work.database.absence_allowed()) {
            round.absences[process] = since;
        } else if (work.database.query("DELETE FROM stopbank_processes WHERE id = $1", {process}).changed) {
            orphan_keys(work, process);
            orphan_jobs(work, process);
            declare_lines(work, process, {});
        }
    }
}

void Upkeep::tend(store::Transaction& work, bool thorough, const store::RouteNames& to_count, Round& round) {
    round.surveys = survey_jobs(work);
    for (store::RouteSurvey& survey : round.surveys) {
        if (to_count.contains(survey.route))
            survey.census = take_census(work, survey.route, Shares::most_tenants);
        if (thorough) round.unfinished |= purge_jobs(work, survey.route);
        if (survey.tally.waiting == 0) continue;
        const store::Swept swept = sweep_jobs(work, survey.route);
        round.expired[survey.route] = swept.expired;
        round.more_to_sweep |= swept.more;
    }
    if (!thorough) return;
    round.unfinished |= purge_keys(work);
    round.unknown_keys = count_unknown_keys(work);
}

void Upkeep::end_round(bool thorough, Round* round) {
    const TimePoint now = loop_.now();
    if (round == nullptr) {
        // So that on a full disk the surveys, which only read, go on between the purges that fail.
        if (thorough) thorough_at_ = now + thorough_period;
        return timer_.set(now + survey_period);
    }
    for (const store::RouteSurvey& survey : round->surveys) {
        Backlog& backlog = backlogs_.of(survey.route);
        backlog.end_survey(survey, now);
        backlog.ended[static_cast<std::size_t>(store::JobState::expired)] += round->expired[survey.route];
    }
    if (thorough) {
        absences_ = std::move(round->absences);
        stray_places_ = std::move(round->stray_places);
        unknown_keys_ = round->unknown_keys;
        thorough_at_ = round->unfinished ? now : now + thorough_period;
    }
    const bool more = round->more_to_sweep || round->unfinished;
    timer_.set(more ? now + 5ms : backlogs_.all().empty() ? thorough_at_ : now + survey_period);
}

}  // namespace stopbank::jobs
