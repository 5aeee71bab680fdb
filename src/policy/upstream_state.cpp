#include "policy/upstream_state.hpp"

#include <utility>

#include "policy/hash.hpp"

namespace stopbank::policy {
namespace {

// Every lane reads these for each request, and a needless write would take the line from their caches.
template <typename Value>
void store_if_changed(std::atomic<Value>& target, Value value) {
    if (target.load() != value) target = value;
}

}  // namespace

UpstreamState::UpstreamState(std::shared_ptr<Admission> admission, const std::string& name)
    : admission_(std::move(admission)) {
    gate_.salt = hash_name(name);
}

void UpstreamState::configure(const UpstreamSettings& settings, Duration clock_offset, TimePoint now) {
    admission_->set_bounds(gate_, settings.queue);

    const std::lock_guard lock(mutex_);
    if (!settings.adaptive) {
        limit_.reset();
        gate_.awaiting.set_max(std::nullopt);
    } else if (!limit_) {
        limit_.emplace(clock_offset_ = clock_offset);
    }
    pool_.configure(settings, now);
    publish(now);
}

void UpstreamState::publish(TimePoint now) const {
    if (now >= pool_.review_at()) pool_.review(now);
    store_if_changed(version_, pool_.version());
    store_if_changed(review_at_, pool_.review_at());
    store_if_changed(usable_, pool_.usable());
}

void UpstreamState::set_endpoints(std::vector<EndpointSpec> endpoints, TimePoint now) {
    const std::lock_guard lock(mutex_);
    pool_.set_endpoints(std::move(endpoints), now);
    publish(now);
}

void UpstreamState::set_healthy(const std::string& address, bool healthy, TimePoint now) {
    const std::lock_guard lock(mutex_);
    pool_.set_healthy(address, healthy, now);
    publish(now);
}

void UpstreamState::reload(std::shared_ptr<const Roster>& roster, std::uint64_t& version, TimePoint now) {
    const std::lock_guard lock(mutex_);
    publish(now);
    roster = pool_.roster();
    version = pool_.version();
}

UpstreamStatus UpstreamState::status(TimePoint now) const {
    UpstreamStatus status;
    admission_->describe(gate_, status, now);
    const std::lock_guard lock(mutex_);
    publish(now);
    status.endpoints = pool_.status();
    status.retries_denied = retry_budget_.denied();
    return status;
}

bool UpstreamState::advance_limit_clock(Batch& batch, TimePoint now) {
    const LimitClock::Turn turn{
        .samples = batch.samples.size(),
        .clouded = std::exchange(batch.clouded, 0),
        .latency = batch.samples.empty() ? Duration::zero() : batch.samples.back().attempt.latency,
        .explained = batch.explained};
    if (!limit_) return false;
    const bool telling = limit_clock_.advance(now, turn);
    if (limit_clock_.lost(limit_->limit().has_value())) {
        limit_.emplace(clock_offset_);
        limit_clock_ = {};
    }
    return telling;
}

void UpstreamState::learn(Batch& batch, const Admission::Actor& actor, Random& random) {
    const TimePoint now = actor.now;
    std::unique_lock lock(mutex_);
    retry_budget_.deposit(std::exchange(batch.first_attempts, 0), now);
    const bool crowded = gate_.awaiting.contended() || gate_.held.contended();
    const bool telling = advance_limit_clock(batch, now);
    for (const Sample& sample : batch.samples) {
        const AttemptSample& attempt = sample.attempt;
        if (telling && sample.stops_awaiting) {
            AttemptSample shifted = attempt;
            shifted.sent = limit_clock_.of(attempt.sent);
            limit_->record(shifted);
        }
        const Duration usual = sample.timed ? sample.usual->at(now).mean : Duration::zero();
        pool_.record(*sample.endpoint, {sample.finding, attempt.sent, attempt.latency, usual, sample.judged},
                     crowded, now, random);
        if (sample.finding != Finding::answered) continue;
        sample.usual->note_answer(now);
        // One that was sent into a backlog, since cleared, says nothing of how long the next will take.
        const bool outdated = attempt.in_flight / 3 * 2 > gate_.awaiting.ceiling();
        if (sample.timed && !outdated) sample.usual->record(attempt.latency, now);
    }
    batch.samples.clear();
    publish(now);
    if (!limit_) return;

    const UpstreamLoad load{.in_flight = gate_.awaiting.held(),
                            .queued = gate_.queue.count(),
                            .shed = gate_.shed.load(std::memory_order_relaxed)};
    if (telling) limit_->update(limit_clock_.of(now), load);
    store_if_changed(gate_.limit_may_leap, limit_->may_leap());
    const std::uint32_t before = gate_.awaiting.ceiling();
    const std::uint32_t after = limit_->limit().value_or(Slots::unlimited);
    if (after == before) return;
    gate_.awaiting.set_max(after);
    lock.unlock();
    if (after > before) admission_->serve_all(actor);
}

bool UpstreamState::afford_retry(const RetrySettings& settings, Batch& batch, TimePoint now) {
    const std::lock_guard lock(mutex_);
    retry_budget_.deposit(std::exchange(batch.first_attempts, 0), now);
    return retry_budget_.withdraw(settings, now);
}

}  // namespace stopbank::policy
