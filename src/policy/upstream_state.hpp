#pragma once

// All that is counted and learned about one upstream. The learners are plain classes behind one lock, which
// a lane takes once a turn to hand in its samples; they publish their decisions through atomics. That lock
// is never held together with the admission lock.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "policy/adaptive_limit.hpp"
#include "policy/admission.hpp"
#include "policy/endpoint_pool.hpp"
#include "policy/limit_clock.hpp"
#include "policy/retry.hpp"
#include "policy/usual_latency.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::policy {

struct Sample {
    AttemptSample attempt;
    Instance* endpoint = nullptr;
    UsualLatency* usual = nullptr;
    Finding finding = Finding::nothing;
    bool stops_awaiting = false;  // the adaptive limit hears of each attempt once, when it stops counting it
    bool timed = true;            // its latency is the upstream's own
    bool judged = true;           // its finding is final, so endpoint health may go by it
};

// What a lane has gathered for one upstream in this turn.
struct Batch {
    std::vector<Sample> samples;
    std::uint64_t first_attempts = 0;
    std::size_t clouded = 0;  // samples that the lane's own lag may explain
    Duration explained{};     // the longest latency that its lag in this turn may
};

class UpstreamState final : public Upstream {
public:
    UpstreamState(std::shared_ptr<Admission> admission, const std::string& name);
    // A limit that this raises takes effect at the next Admission::serve_all.
    void configure(const UpstreamSettings& settings, Duration clock_offset, TimePoint now);

    void set_endpoints(std::vector<EndpointSpec> endpoints, TimePoint now) override;
    void set_healthy(const std::string& address, bool healthy, TimePoint now) override;
    [[nodiscard]] UpstreamStatus status(TimePoint now) const override;

    // Empties the batch.
    void learn(Batch& batch, const Admission::Actor& actor, Random& random);
    [[nodiscard]] bool afford_retry(const RetrySettings& settings, Batch& batch, TimePoint now);
    void with_retry_budget(const auto& use) {
        const std::lock_guard lock(mutex_);
        use(retry_budget_);
    }

    // Brings a lane's copy up to date.
    void refresh(std::shared_ptr<const Roster>& roster, std::uint64_t& version, TimePoint now) {
        if (version == version_.load(std::memory_order_relaxed) && now < review_at_.load()) return;
        reload(roster, version, now);
    }
    [[nodiscard]] std::uint32_t usable_endpoints() const { return usable_; }
    [[nodiscard]] Gate& gate() { return gate_; }

private:
    // False if the limit is to hear nothing of this batch.
    bool advance_limit_clock(Batch& batch, TimePoint now);
    void reload(std::shared_ptr<const Roster>& roster, std::uint64_t& version, TimePoint now);
    void publish(TimePoint now) const;

    std::shared_ptr<Admission> admission_;
    mutable std::atomic<std::uint64_t> version_ = 0;
    mutable std::atomic<TimePoint> review_at_ = never;
    mutable std::atomic<std::uint32_t> usable_ = 0;
    Gate gate_;

    alignas(64) mutable std::mutex mutex_;
    mutable EndpointPool pool_;  // a status, too, ends the ejections that have run out
    std::optional<AdaptiveLimit> limit_;
    LimitClock limit_clock_;
    Duration clock_offset_{};
    RetryBudget retry_budget_;
};

}  // namespace stopbank::policy
