#include "admin/records.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "gateway/json_text.hpp"
#include "gateway/path_readings.hpp"
#include "http/text.hpp"
#include "http/values.hpp"
#include "jobs/description.hpp"
#include "jobs/desk.hpp"
#include "writes/stored.hpp"

namespace stopbank::admin {
namespace {

namespace json = boost::json;
using store::JobState;
using store::Transaction;

// A list shares a commit with callers' writes.
constexpr std::uint64_t usual_limit = 100;
constexpr std::uint64_t highest_limit = 10'000;

// What a request comes to: an answer at once, or work for the store's thread that yields one.
using Work = std::function<Response(Transaction&)>;
using Plan = std::variant<Response, Work>;

std::string parameter(const http::Head& head, std::string_view name) {
    std::string_view query = head.target.substr(std::min(head.path().size() + 1, head.target.size()));
    while (!query.empty()) {
        std::string_view value = http::take_until(query, '&');
        if (http::take_until(value, '=') != name) continue;
        std::string spaced(value);
        std::ranges::replace(spaced, '+', ' ');
        return gateway::percent_decoded(spaced);
    }
    return {};
}

std::optional<std::int64_t> limit_of(const http::Head& head) {
    const std::string written = parameter(head, "limit");
    const std::uint64_t limit = written.empty() ? usual_limit : http::whole_number(written).value_or(0);
    return limit >= 1 && limit <= highest_limit ? std::optional<std::int64_t>(limit) : std::nullopt;
}

// `items` has one more than the limit if there are more.
template <class Item>
Response listing(std::vector<Item> items, std::int64_t limit) {
    const bool more = std::ssize(items) > limit;
    if (more) items.resize(limit);
    return {.body = jobs::describe_for_operator(std::span<const Item>(items), more)};
}

Plan list_jobs(const http::Head& head, std::int64_t limit) {
    using enum JobState;
    // Those that need an operator come first.
    std::vector<JobState> states{unknown, failed,  expired,   running,  held,
                                 queued,  delayed, cancelled, succeeded};
    const std::string wanted = parameter(head, "state");
    std::erase_if(
        states, [&](JobState state) { return !wanted.empty() && name(jobs::shown_state(state)) != wanted; });
    if (states.empty())
        return problem(400, "a state is queued, running, succeeded, failed, expired, cancelled or unknown");
    std::string route = gateway::as_utf8(parameter(head, "route"));
    if (route.contains('\0')) return problem(400, "no route's name has a NUL in it");
    return [=](Transaction& work) {
        std::vector<store::JobView> found;
        for (const JobState state : states) {
            std::ranges::move(list_jobs(work, state, route, limit + 1 - std::ssize(found)),
                              std::back_inserter(found));
        }
        return listing(std::move(found), limit);
    };
}

Response act_on_job(Transaction& work, const std::string& id, std::optional<store::Repair> repair) {
    const bool allowed = !repair || repair_job(work, id, *repair);
    std::optional<store::JobView> job;
    find_job(work, id, job);
    work.database.settle();
    if (!job) return problem(404, "there is no such job, or it is no longer kept");
    if (allowed) return {.body = jobs::describe_for_operator(*job)};
    return problem(409, fmt::format("the job's state is {}; {}", name(jobs::shown_state(job->state)),
                                    repair == store::Repair::retry
                                        ? "only a failed, expired or unknown one can be retried"
                                        : "a running, succeeded or cancelled one cannot be cancelled"));
}

Plan job(const http::Head& head, const std::string& id, std::string_view action) {
    std::optional<store::Repair> repair;
    if (action == "retry") repair = store::Repair::retry;
    if (action == "cancel") repair = store::Repair::cancel;
    if (!repair && !action.empty()) return problem(404, "below a job are /retry and /cancel");
    if (repair ? head.method != "POST" : !head.is_read()) return only(repair ? "POST" : "GET");
    return [=](Transaction& work) { return act_on_job(work, id, repair); };
}

// Throws if a member has the wrong type.
std::optional<std::string> reply_in(const json::object& finding) {
    const bool executed = finding.at("executed").as_bool();
    const bool has_reply = finding.contains("status") || finding.contains("body");
    if (!has_reply) return executed ? std::optional<std::string>("") : std::nullopt;
    const auto status = finding.at("status").to_number<unsigned>();
    if (!executed || status < 200 || status > 599) throw std::invalid_argument("status");

    http::Head head{.reason = http::reason_phrase(status), .status = status};
    const std::string_view body =
        finding.contains("body") ? std::string_view(finding.at("body").as_string()) : "";
    json::error_code not_json;
    (void)json::parse(body, not_json);
    head.fields.add("Content-Type", not_json ? "text/plain; charset=utf-8" : "application/json");
    gateway::KeptReply reply(head);
    reply.body = body;
    reply.complete({});
    return writes::pack_reply(head, reply);
}

Plan resolve_key(const Request& request, const std::string& id) {
    if (request.head.method != "POST") return only("POST");
    std::optional<std::string> reply;
    try {
        reply = reply_in(json::parse(request.body).as_object());
    } catch (const std::exception&) {
        return problem(400, R"(the body must be {"executed": false}, or {"executed": true} with, if repeats )"
                            R"(are to get a reply, its "status" (200 to 599) and its "body" as a string)");
    }
    return [=](Transaction& work) {
        if (!resolve_key(work, id, reply)) return problem(404, "no key with this id is unknown");
        return Response{.body = json::serialize(json::object{{"id", writes::to_hex(id)},
                                                             {"executed", reply.has_value()}}) +
                                "\n"};
    };
}

Plan plan_for(const Request& request) {
    std::string_view rest = request.head.path().substr(1);
    const bool of_jobs = http::take_until(rest, '/') == "jobs";
    if (!rest.empty()) {
        const std::string id = writes::from_hex(http::take_until(rest, '/')).value_or("");
        return of_jobs ? job(request.head, id, rest) : resolve_key(request, rest.empty() ? id : "");
    }
    if (!request.head.is_read()) return only("GET");
    const auto limit = limit_of(request.head);
    if (!limit) return problem(400, fmt::format("a limit is from 1 to {}", highest_limit));
    if (of_jobs) return list_jobs(request.head, *limit);
    return [most = *limit](Transaction& work) { return listing(unknown_keys(work, most + 1), most); };
}

}  // namespace

bool names_records(std::string_view path) {
    return path == "/jobs" || path == "/keys" || path.starts_with("/jobs/") || path.starts_with("/keys/");
}

void handle_records(const Request& request, jobs::Desk* desk, const Respond& respond) {
    if (desk == nullptr) return respond(problem(404, "this gateway has no store, so it has no jobs or keys"));
    Plan plan = plan_for(request);
    if (const auto* response = std::get_if<Response>(&plan)) return respond(*response);
    store::Store& store = desk->means().store;
    store.submit<Response>(
        desk->loop(), {},
        [act = std::get<Work>(std::move(plan))](Transaction& work, Response& response) {
            response = act(work);
        },
        [respond, &store](store::Commit commit, const Response& response) {
            if (commit == store::Commit::done) return respond(response);
            respond(
                problem(503, fmt::format("{}: {}",
                                         commit == store::Commit::failed ? "nothing was done"
                                                                         : "it may or may not have been done",
                                         store.health().error)));
        });
}

}  // namespace stopbank::admin
