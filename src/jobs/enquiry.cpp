#include "jobs/enquiry.hpp"

#include "gateway/exchange.hpp"
#include "jobs/description.hpp"
#include "jobs/strays.hpp"
#include "writes/keying.hpp"
#include "writes/stored.hpp"

namespace stopbank::jobs {
namespace {

constexpr std::string_view no_such_job = "there is no such job, or it is not yours, or it is no longer kept";

}  // namespace

void Enquiry::screen(const gateway::Leg& /*leg*/) {
    if (job_) return describe();
    if (!head().is_read()) return refuse(Refusal::bad_request, "a job's URL takes only GET");
    std::string_view rest = head().path().substr(gateway::Registrar::jobs_path.size());
    id_ = writes::from_hex(http::take_until(rest, '/')).value_or("");
    wants_result_ = rest == "result";
    id_.empty() || !(rest.empty() || wants_result_) ? refuse(Refusal::no_route, no_such_job) : gather();
}

void Enquiry::on_request() {
    using Found = std::optional<store::JobView>;
    ask_store<Found>([this](store::Transaction& work, Found& job) { find_job(work, id_, job); },
                     [this](store::Commit commit, const Found& job) {
                         if (exchange_ == nullptr) return;
                         commit == store::Commit::done ? on_found(job) : refuse(Refusal::store_unavailable);
                     });
}

bool Enquiry::is_owner_of(const store::JobView& job) const {
    std::vector<std::string> fields;
    for (std::string_view rest = job.reader_fields; !rest.empty();)
        fields.emplace_back(http::take_until(rest, ','));
    if (fields.empty()) return true;
    const auto credentials = writes::credentials_in(head(), fields);
    return credentials && writes::digest({job.id, certificate_, *credentials}) == job.reader;
}

const gateway::ServedRoute* Enquiry::route_of(const store::JobView& job) const {
    for (const gateway::ServedRoute& route : generation_.routes()) {
        if (route.config->policy.name == job.route) return &route;
    }
    http::Head request;
    request.target = job.summary;
    request.method = http::take_until(request.target, ' ');
    request.authority = job.host.empty() ? head().authority : job.host;
    return route_for_job(generation_, request);
}

void Enquiry::on_found(const std::optional<store::JobView>& job) {
    if (!job) return refuse(Refusal::no_route, no_such_job);
    job_ = job;
    route_ = route_of(*job);
    if (route_ == nullptr || !route_->config->auth) {
        // Nobody is left to vouch for the caller.
        return job->authenticated ? refuse(Refusal::no_route, no_such_job) : describe();
    }
    // The fields that name the owner may be the authentication service's to give.
    timer_.cancel();
    exchange_->authenticate(*route_);
}

void Enquiry::describe() {
    if (!is_owner_of(*job_)) return refuse(Refusal::no_route, no_such_job);
    writes::StoredReply reply;
    std::string description;
    if (wants_result_) {
        reply = writes::unpack_reply(job_->reply);
        if (!reply.whole) return refuse(Refusal::no_route, "the job has no result; its own URL says why");
    } else {
        reply.head = {.reason = "OK", .status = 200};
        reply.head.fields.add("Content-Type", "application/json");
        if (shown_state(job_->state) <= store::JobState::running) reply.head.fields.add("Retry-After", "1");
        reply.body = description = describe_for_owner(*job_);
    }
    // A page that could submit the job needs the same fields, such as those of CORS, to follow it.
    if (route_ != nullptr) shop_.composer.dress(reply.head, *route_, std::nullopt);
    reply.head.fields.remove("Cache-Control");
    reply.head.fields.add("Cache-Control", "no-store");
    answer(reply.head, reply.body);
}

}  // namespace stopbank::jobs
