#include "jobs/delivery.hpp"

#include "gateway/auth_check.hpp"
#include "http/values.hpp"

namespace stopbank::jobs {

using store::Commit;

Delivery::Delivery(Line& line, store::ClaimedJob job, const store::JobWish& wish)
    : claimed_at(line.now()),
      line_(line),
      generation_(line.generation_),
      route_(*line.route_),
      job_(std::move(job)),
      claim_(wish.claim),
      memory_(line.means_.allowance),
      marked_(wish.as_running) {
    memory_.add(job_.request.size());
}

void Delivery::start(Place place) {
    place_ = place;
    request_ = unpack_request(job_.request);
    if (const auto& auth = route_.config->auth; auth && job_.anonymous) {
        request_.head.fields = gateway::without_claims(request_.head.fields, *auth);
        request_.trailers = gateway::without_claims(request_.trailers, *auth);
    }
    const config::Jobs& settings = *route_.config->jobs;
    errand_.keep_vigil(std::make_shared<gateway::Vigil>(
        settings.listen_for, settings.max_reply_bytes,
        [self = shared_from_this()](const gateway::Vigil& vigil) { self->on_vigil_over(vigil); }));
    errand_.start(line_.shop_, generation_,
                  {.route = &route_,
                   .head = &request_.head,
                   .body = request_.body,
                   .trailers = &request_.trailers,
                   .caller = &request_.caller,
                   .tenant = request_.tenant,
                   .background = true,
                   .max_reply_bytes = settings.max_reply_bytes,
                   .may_send = [this] { return may_send(); }},
                  [this](const gateway::Errand::Result& result) { on_done(result); });
}

void Delivery::recall() {
    if (sent_at_ == never) errand_.cancel();
}

bool Delivery::may_send() {
    admitted_at_ = std::min(admitted_at_, line_.now());
    if (marked_) sent_at_ = line_.now();
    if (marked_ || std::exchange(marking_, true)) return marked_;
    line_.means_.store.submit<bool>(
        line_.shop_.loop, {},
        [this](store::Transaction& work, bool& started) { start_job(work, job_.id, claim_, started); },
        [self = shared_from_this()](Commit commit, bool started) {
            self->on_marked(commit == Commit::done && started);
        });
    return false;
}

void Delivery::on_marked(bool marked) {
    marked_ = marked;
    marked ? errand_.send_now(line_.now() - admitted_at_) : errand_.cancel();
}

void Delivery::on_done(const gateway::Errand::Result& result) {
    if (result.reply) {
        const bool unprocessed =
            result.record.service->config->policy.unprocessed[result.reply->head->status];
        return conclude(result.reply.get(), unprocessed, result.record.outcome == gateway::Outcome::broken);
    }
    listening_ = result.unanswered;
    if (listening_) return;
    line_.on_turned_away(*this, result.refused);
    end({.attempts = job_.attempts,
         .note = result.refused ? std::string("waiting: ").append(name(result.refused->reason)) : ""});
}

void Delivery::on_vigil_over(const gateway::Vigil& vigil) {
    if (!listening_) return;
    if (vigil.reply) ++line_.means_.late_answers;
    conclude(vigil.reply ? vigil.reply.get() : vigil.declined.get(), !vigil.reply && vigil.unprocessed > 0,
             false);
}

void Delivery::conclude(const gateway::KeptReply* reply, bool unprocessed, bool broke_off) {
    Attempted attempt{.number = job_.attempts + 1,
                      .repeatable = job_.repeatable,
                      .status = reply != nullptr ? reply->head->status : 0,
                      .unprocessed = unprocessed,
                      .broke_off = broke_off};
    if (const auto wait =
            reply != nullptr ? reply->head->fields.find(http::Token::retry_after) : std::nullopt) {
        attempt.retry_after = http::parse_retry_after(*wait, std::time(nullptr));
    }
    line_.on_attempted(*this, attempt, line_.now() - sent_at_);
    store::JobEnd how = judge(attempt, *route_.config->jobs, line_.shop_.lane.random());
    if (reply != nullptr && how.state != store::JobState::delayed) {
        how.reply = writes::pack_reply(*reply->head, *reply);
        if (!reply->whole) how.note = "its reply broke off, or was too large to keep";
    }
    end(std::move(how));
}

void Delivery::end(store::JobEnd how) {
    memory_.add(how.reply.size());
    const store::Terms terms{.bytes = how.reply.size(), .insists = true};
    auto then = [self = shared_from_this(), state = how.state](Commit /*commit*/, bool recorded) {
        if (recorded) ++self->line_.backlog_.ended[std::to_underlying(state)];
    };
    line_.means_.store.submit<bool>(
        line_.shop_.loop, terms,
        [this, ending = std::move(how)](store::Transaction& work, bool& recorded) {
            end_job(work, line_.name_, job_, claim_, ending, recorded);
        },
        std::move(then));
    line_.let_go(*this);
}

}  // namespace stopbank::jobs
