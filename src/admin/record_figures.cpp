#include <boost/json/value.hpp>

#include "admin/pages.hpp"
#include "admin/records.hpp"
#include "gateway/json_text.hpp"
#include "jobs/desk.hpp"

namespace stopbank::admin {
namespace {

namespace json = boost::json;
using jobs::BacklogStatus;

std::optional<double> drain_seconds(const BacklogStatus& status) {
    return status.drain_time ? std::optional(to_seconds(*status.drain_time)) : std::nullopt;
}

void write_backlogs(Exposition& page, jobs::Backlogs& backlogs, TimePoint now) {
    struct Row : BacklogStatus {
        std::string route;
        const jobs::Backlog* backlog = nullptr;
    };
    std::vector<Row> rows;
    for (const auto& [route, backlog] : backlogs.all())
        rows.push_back({backlog->status(now), label("route", route), backlog});
    const auto each = [&](std::string_view name, std::string_view help, auto read) {
        page.family(name, help);
        for (const Row& row : rows) {
            if (const auto value = std::optional(read(row)))
                page.sample(row.route, static_cast<double>(*value));
        }
    };
    each("jobs_depth", "Jobs that have not ended, in the whole store.",
         [](const Row& row) { return row.tally.waiting + row.tally.running; });
    each("jobs_in_hand", "Of those, the ones that some gateway has claimed.",
         [](const Row& row) { return row.tally.running; });
    each("jobs_bytes", "The size of the jobs that have not ended.",
         [](const Row& row) { return row.tally.bytes; });
    each("jobs_oldest_age_seconds", "The age of the oldest job in line.",
         [](const Row& row) { return to_seconds(row.oldest); });
    each("jobs_predicted_drain_seconds", "The time that the waiting jobs will take, at the measured rate.",
         drain_seconds);
    each("jobs_unknown", "Jobs whose outcome is unknown, which wait for an operator.",
         [](const Row& row) { return row.tally.unknown; });
    each("jobs_accepted_total", "Jobs that this process accepted.",
         [](const Row& row) { return row.backlog->accepted.load(); });
    each("jobs_attempts_total", "Attempts at jobs that this process made.",
         [](const Row& row) { return row.backlog->attempts.load(); });

    page.family("jobs_ended_total", "Jobs that this process delivered for the last time, or found expired.");
    using enum store::JobState;
    for (const Row& row : rows) {
        for (const store::JobState state : {succeeded, failed, expired, unknown}) {
            page.sample(row.route, label("state", name(state)),
                        static_cast<double>(row.backlog->ended[std::to_underlying(state)]));
        }
    }
}

}  // namespace

void describe_records(json::object& page, const View& view) {
    jobs::Desk& desk = *view.desk;
    const store::Health health = desk.means().store.health();
    page["store"] = {
        {"error", health.error.empty() ? json::value() : json::value(gateway::as_utf8(health.error))},
        {"queued", health.queued},
        {"unknown_keys", desk.unknown_keys()}};
    // The jobs of a route that is gone have no bound, and nobody to deliver them.
    std::map<std::string_view, json::value> bounds;
    for (const config::Route& route : view.generation->config().routes) {
        if (route.jobs) bounds[route.policy.name] = route.jobs->max_bytes;
    }
    json::object& routes = page["jobs"].emplace_object();
    for (const auto& [route, backlog] : desk.backlogs().all()) {
        const BacklogStatus status = backlog->status(view.now);
        routes[route] = {{"depth", status.tally.waiting + status.tally.running},
                         {"queued", status.tally.waiting},
                         {"running", status.tally.running},
                         {"max_bytes", bounds[route]},
                         {"unknown", status.tally.unknown},
                         {"bytes", status.tally.bytes},
                         {"oldest_seconds", to_seconds(status.oldest)},
                         {"completed_per_second", or_null(status.rate)},
                         {"drain_seconds", or_null(drain_seconds(status))}};
    }
}

void write_records(Exposition& page, jobs::Desk& desk, TimePoint now) {
    const auto single = [&](std::string_view name, std::string_view help, auto value) {
        page.family(name, help);
        page.sample("", static_cast<double>(value));
    };
    const store::Health health = desk.means().store.health();
    single("store_up", "Whether the store has lately worked.", health.error.empty());
    single("store_queue_depth", "Operations that wait for the store.", health.queued);
    single("store_commits_total", "Transactions, with those that only read.", health.commits);
    single("store_operations_total", "Operations in those transactions.", health.tasks);
    single("store_failures_total", "Transactions and connections that failed.", health.failures);
    single("keys_unknown", "Keys whose outcome is unknown, in the whole store.", desk.unknown_keys());
    single("keys_replayed_total", "Repeats that got a stored reply.", desk.means().replays.load());
    single("late_answers_total", "Replies to keyed writes and jobs that were recorded after their deadline.",
           desk.means().late_answers.load());
    write_backlogs(page, desk.backlogs(), now);
}

}  // namespace stopbank::admin
