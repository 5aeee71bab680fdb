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

void Upkeep::begin_round() {
    const bool thorough = loop_.now() >= thorough_at_;
    for (const auto& [route, backlog] : backlogs_.all()) backlog->begin_survey();
    store_.submit<Round>(
        loop_, {},
        [thorough, earlier = absences_](store::Transaction& work, Round& round) {
            if (thorough) recover(work, earlier, round);
            tend(work, thorough, round);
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
        }
    }
}

void Upkeep::tend(store::Transaction& work, bool thorough, Round& round) {
    round.surveys = survey_jobs(work);
    for (const store::RouteSurvey& survey : round.surveys) {
        if (thorough) round.more_to_purge |= purge_jobs(work, survey.route);
        if (survey.tally.waiting == 0) continue;
        const store::Swept swept = sweep_jobs(work, survey.route);
        round.expired[survey.route] = swept.expired;
        round.more_to_sweep |= swept.more;
    }
    if (!thorough) return;
    round.more_to_purge |= purge_keys(work);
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
        unknown_keys_ = round->unknown_keys;
        thorough_at_ = round->more_to_purge ? now : now + thorough_period;
    }
    const bool more = round->more_to_sweep || round->more_to_purge;
    timer_.set(more ? now + 5ms : backlogs_.all().empty() ? thorough_at_ : now + survey_period);
}

}  // namespace stopbank::jobs
