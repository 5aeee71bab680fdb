#include "writes/keyed_write.hpp"

#include "gateway/exchange.hpp"
#include "writes/stored.hpp"

namespace stopbank::writes {
namespace {

using store::Commit;
using store::KeyEnd;
using Kind = store::KeyFinding::Kind;

// A reply is worth more to its caller than the certainty that it can be had again.
constexpr Duration longest_hold = std::chrono::seconds(1);

}  // namespace

KeyedWrite::KeyedWrite(Means& means, const Arrival& arrival, Keying keying)
    : Intake(means, arrival),
      keying_(std::move(keying)),
      max_reply_bytes_(record_.route->config->idempotency->max_reply_bytes),
      shared_(record_.route->config->idempotency->shared),
      deduplicated_(record_.route->config->policy.upstream_deduplicates) {}

void KeyedWrite::screen(const gateway::Leg& leg) {
    if (keying_.refusal) return refuse(*keying_.refusal, keying_.detail);
    barred_ = exchange_->begin_call(leg, false);
    // The other reasons are about the upstream, which a repeat does not need.
    if (barred_ &&
        (barred_->reason == Refusal::rate_limited || barred_->reason == Refusal::deadline_exceeded)) {
        return exchange_->refuse(*barred_);
    }
    gather();
}

void KeyedWrite::on_request() {
    keying_.key->payload = payload_of(head(), body_);
    claim_ = means_.store.new_claim();
    ask_store<store::KeyFinding>(
        [this](store::Transaction& work, store::KeyFinding& finding) {
            barred_ ? find_key(work, *keying_.key, finding)
                    : take_key(work, *keying_.key, {claim_, deduplicated_}, finding);
        },
        [this](Commit commit, const store::KeyFinding& finding) { on_finding(commit, finding); });
}

void KeyedWrite::on_finding(Commit commit, const store::KeyFinding& finding) {
    retaken_ = finding.kind == Kind::retaken;
    if (retaken_) {
        keying_.key->slot = finding.slot;
        keying_.key->owner = finding.owner;
    }
    const bool claimed = commit != Commit::failed && (retaken_ || finding.kind == Kind::taken);
    if (claimed && commit == Commit::done && exchange_ != nullptr) return forward();
    if (claimed) end_unexecuted();
    if (exchange_ == nullptr) return;
    if (commit != Commit::done) return refuse(Refusal::store_unavailable);
    const bool would_go = finding.kind == Kind::free || (finding.kind == Kind::unknown && deduplicated_);
    if (barred_ && would_go) return exchange_->refuse(*barred_);
    answer_repeat(finding);
}

void KeyedWrite::forward() {
    timer_.cancel();
    stage_ = Stage::forwarded;
    keep_vigil(std::make_shared<gateway::Vigil>(
        record_.route->config->idempotency->listen_for, max_reply_bytes_,
        [this, self = shared_from_this()](const gateway::Vigil& vigil) { on_vigil_over(vigil); }));
    exchange_->forward(std::exchange(body_, {}), trailers_->fields, gathering_took_);
}

void KeyedWrite::on_time() {
    if (exchange_ == nullptr) return release_answer();
    if (caller_ == nullptr) return Intake::on_broken(http::Breakage::gone);
    Intake::on_time();
}

void KeyedWrite::send_head(const http::Head& head) {
    if (stage_ != Stage::forwarded || head.informational()) return Intake::send_head(head);
    held_ = std::make_unique<gateway::KeptReply>(head);
}

void KeyedWrite::send_body(std::string_view bytes) {
    if (!held_) return Intake::send_body(bytes);
    held_->body += bytes;
    memory_.add(bytes.size());
    if (record_.refusal || (held_->body.size() <= max_reply_bytes_ && !means_.allowance.spent())) return;
    // Too large to keep, so the rest streams, if anyone is there to take it.
    unprocessed_ ? end_unexecuted() : end_with(*reply_->head, *held_);
    release_answer();
    if (caller_ == nullptr) timer_.set(now());
}

void KeyedWrite::send_end(const http::Fields& trailers) {
    held_ ? held_->complete(trailers) : Intake::send_end(trailers);
}

void KeyedWrite::reset() {
    held_ ? void(held_is_cut_ = true) : Intake::reset();
}

// A reply that has begun is read to its end, for the caller's retry.
void KeyedWrite::on_broken(http::Breakage breakage) {
    held_ ? forget_caller() : Intake::on_broken(breakage);
}

void KeyedWrite::release_answer() {
    const auto answer = std::move(held_);
    if (!answer) return;
    Intake::send_head(*answer->head);
    Intake::send_body(answer->body);
    if (answer->whole) Intake::send_end(answer->trailers->fields);
    if (held_is_cut_) Intake::reset();
}

void KeyedWrite::on_finish(const gateway::Record& record) {
    Intake::on_finish(record);
    if (stage_ != Stage::forwarded) return;
    unanswered_ = unanswered(record);
    // From an upstream that removes duplicates, 409 says only that an earlier attempt is still running.
    const bool still_running =
        reply_ && reply_->head->status == 409 && deduplicated_ && (unanswered_ > 0 || retaken_);
    if (relayed(record) && !unprocessed_ && !still_running) {
        // The gateway itself ends an overdue gRPC call, and that ending is not the service's.
        const bool cut = record.outcome == gateway::Outcome::broken;
        cut ? end_with(*reply_->head, gateway::KeptReply(*reply_->head)) : end_with(*reply_->head, *held_);
    } else if (unanswered_ == 0) {
        end_unexecuted();
    } else {
        stage_ = Stage::listening;
        return release_answer();
    }
    timer_.set(now() + longest_hold);
}

void KeyedWrite::on_vigil_over(const gateway::Vigil& vigil) {
    if (stage_ != Stage::listening) return;
    if (vigil.unprocessed == unanswered_) return end_unexecuted();
    if (!vigil.reply || (deduplicated_ && vigil.reply->head->status == 409)) return end(KeyEnd::unknown);
    ++means_.late_answers;
    memory_.add(vigil.reply->body.size());
    end_with(*vigil.reply->head, *vigil.reply);
}

void KeyedWrite::end_unexecuted() {
    end(retaken_ ? KeyEnd::unknown : KeyEnd::free);
}

void KeyedWrite::end_with(const http::Head& head, const gateway::KeptReply& rest) {
    end(KeyEnd::done, pack_reply(head, rest, shared_));
}

void KeyedWrite::end(KeyEnd how, std::string reply) {
    stage_ = Stage::ended;
    const std::size_t bytes = reply.size();
    means_.store.insist(
        shop_.loop, bytes,
        [this, how, packed = std::move(reply)](store::Transaction& work) {
            end_key(work, *keying_.key, claim_, how, packed);
        },
        [this, self = shared_from_this()] { release_answer(); });
}

}  // namespace stopbank::writes
