#include "jobs/submission.hpp"

#include <openssl/rand.h>

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>

#include "gateway/exchange.hpp"
#include "http/text.hpp"
#include "jobs/stored_request.hpp"

namespace stopbank::jobs {
namespace {

using http::Token;
using store::Commit;
using Kind = store::KeyFinding::Kind;

// The time, which puts jobs in order and keeps the store's index compact, then 128 bits that cannot be
// guessed.
std::string new_id() {
    thread_local std::int64_t last = 0;
    last =
        std::max<std::int64_t>(last + 1, std::chrono::system_clock::now().time_since_epoch() / Duration(1));
    std::array<unsigned char, 24> id{};
    boost::endian::store_big_s64(id.data(), last);
    if (RAND_bytes(id.data() + 8, 16) != 1) throw std::runtime_error("OpenSSL has no source of randomness");
    return {id.begin(), id.end()};
}

// RFC 9218: from u=0, the most urgent, to u=7.
std::int64_t urgency_of(const http::Head& head) {
    std::int64_t urgency = 3;
    http::for_each_member(head.fields.combined("Priority").value_or(""),
                          [&](auto name, std::string_view value) {
                              if (name == "u" && value.size() == 1 && value[0] >= '0' && value[0] <= '7')
                                  urgency = value[0] - '0';
                          });
    return urgency;
}

bool is_async_wish(std::string_view preference) {
    return http::same_text(http::trimmed(http::take_until(preference, ';')), "respond-async");
}

// The preferences that are the upstream's to meet.
std::string other_preferences(const http::Head& head) {
    const std::string all = head.fields.combined("Prefer").value_or("");
    std::vector<std::string_view> others;
    for (std::string_view rest = all; !rest.empty();) {
        const std::string_view one = http::take_until(rest, ',');
        if (!is_async_wish(one)) others.push_back(one);
    }
    return std::string(http::trimmed(fmt::to_string(fmt::join(others, ","))));
}

std::string acceptance_of(std::string_view url) {
    http::Head head{.reason = "Accepted", .status = 202};
    head.fields.add("Location", url);
    head.fields.add("Preference-Applied", "respond-async");
    head.fields.add("Content-Type", "application/json");
    head.fields.add("Cache-Control", "no-store");
    gateway::KeptReply reply(head);
    reply.body = fmt::format("{{\"id\":\"{}\",\"state\":\"queued\",\"url\":\"{}\"}}\n",
                             url.substr(gateway::Registrar::jobs_path.size()), url);
    reply.complete({});
    return writes::pack_reply(head, reply);
}

}  // namespace

bool prefers_async(const http::Head& head) {
    bool found = false;
    http::for_each_member(head.fields.combined("Prefer").value_or(""),
                          [&](std::string_view name, auto /*value*/) { found |= is_async_wish(name); });
    return found;
}

Submission::Submission(writes::Means& means, const Arrival& arrival, Backlog& backlog,
                       std::function<void()> on_accepted)
    : Intake(means, arrival),
      backlog_(backlog),
      on_accepted_(std::move(on_accepted)),
      keying_(writes::keying_of(arrival)),
      tenant_(writes::digest({record_.tenant})) {}

Submitter Submission::submitter() const {
    const auto& weights = generation_.config().tenant_weights;
    const auto named = weights.find(record_.tenant);
    return {tenant_, named != weights.end() ? named->second : 1};
}

void Submission::screen(const gateway::Leg& /*leg*/) {
    if (keying_.refusal) return refuse(*keying_.refusal, keying_.detail);
    if (!writes::credentials_in(head(), settings().per)) {
        return refuse(Refusal::bad_request,
                      fmt::format("a job must say whose it is, with {}", fmt::join(settings().per, " and ")));
    }
    const std::uint64_t bytes = head().content_length.value_or(0);
    if (bytes > settings().max_bytes) return refuse(Refusal::body_too_large);
    const auto wait =
        keying_.key ? std::nullopt
                    : backlog_.refusal(static_cast<std::int64_t>(bytes), submitter(), settings(), now());
    wait ? refuse(Refusal::backlog_full, {}, *wait) : gather();
}

void Submission::on_request() {
    if (keying_.key) keying_.key->payload = writes::payload_of(head(), body_);
    describe_job();
    if (job_.request.size() > settings().max_bytes) return refuse(Refusal::body_too_large);
    full_ = backlog_.admit(std::ssize(job_.request), submitter(), settings(), now());
    if (full_ && !keying_.key) return refuse(Refusal::backlog_full, {}, *full_);
    ask_store<store::KeyFinding>(
        [this](store::Transaction& work, store::KeyFinding& finding) { file(work, finding); },
        [this](Commit commit, const store::KeyFinding& finding) { on_finding(commit, finding); });
    std::string().swap(body_);
}

void Submission::describe_job() {
    job_ = {.id = new_id(),
            .route = record_.route->config->policy.name,
            .upstream = record_.route->config->policy.upstream,
            .host = writes::host_name_of(head()),
            .authenticated = record_.route->config->auth.has_value(),
            .tenant = tenant_,
            .urgency = urgency_of(head()),
            .safe = head().is_safe(),
            .patience = settings().expire_after,
            .keep = settings().keep,
            .summary = writes::summary_of(head())};
    url_ = std::string(gateway::Registrar::jobs_path) + writes::to_hex(job_.id);
    acceptance_ = acceptance_of(url_);
    if (!settings().per.empty()) {
        job_.reader_fields = fmt::to_string(fmt::join(settings().per, ","));
        job_.reader =
            writes::digest({job_.id, certificate_, *writes::credentials_in(head(), settings().per)});
    }

    // The caller's timeouts were for the submission.
    http::Head stored = head();
    stored.fields.remove(token_set(Token::expect, Token::x_timeout_ms, Token::envoy_timeout,
                                   Token::grpc_timeout, Token::x_attempt));
    const std::string preferences = other_preferences(head());
    stored.fields.remove("Prefer");
    if (!preferences.empty()) stored.fields.add("Prefer", preferences);
    if (keying_.key) {
        job_.key_name = keying_.key->name;
        job_.key_slot = keying_.key->slot;
        job_.key_owner = keying_.key->owner;
    } else {
        // Not the id itself, which would let whoever reads the upstream's logs fetch the result.
        job_.key_name = writes::to_hex(writes::digest({job_.id}));
        stored.fields.add(Token::idempotency_key, job_.key_name);
    }
    job_.request = pack_request(stored, body_, trailers_->fields, caller(), record_.tenant);
}

// On the store's thread. The key and the job are committed together.
void Submission::file(store::Transaction& work, store::KeyFinding& finding) const {
    if (full_) return find_key(work, *keying_.key, finding);
    if (keying_.key) {
        return take_key(work, *keying_.key, {.pinned_reply = acceptance_}, finding,
                        [&] { add_job(work, job_); });
    }
    add_job(work, job_);
    finding.kind = Kind::taken;
}

void Submission::on_finding(Commit commit, const store::KeyFinding& finding) {
    const bool filed = finding.kind == Kind::taken;
    if (filed && commit == Commit::done) {
        ++backlog_.accepted;
        on_accepted_();
    }
    if (exchange_ == nullptr) return;
    if (filed && commit == Commit::in_doubt) return admit_doubt(false);
    if (commit != Commit::done) return refuse(Refusal::store_unavailable);
    if (finding.kind == Kind::free) return refuse(Refusal::backlog_full, {}, *full_);
    if (!filed) return answer_repeat(finding);
    writes::StoredReply reply = writes::unpack_reply(acceptance_);
    answer(reply.head, reply.body);
}

void Submission::on_time() {
    withdraw() || full_ ? Intake::on_time() : admit_doubt(true);
}

void Submission::admit_doubt(bool timed_out) {
    in_doubt_ = true;
    exchange_->refuse(
        {.reason = Refusal::outcome_unknown, .timed_out = timed_out},
        "the job may or may not have been accepted; repeat it with the same key, or look at the Location");
}

void Submission::send_head(const http::Head& head) {
    if (!in_doubt_) return Intake::send_head(head);
    http::Head located = head;
    located.fields.add("Location", url_);
    Intake::send_head(located);
}

}  // namespace stopbank::jobs
