#include "policy/backpressure.hpp"

#include <algorithm>

namespace stopbank::policy {
namespace {

// Fewer could be one sick endpoint, or one request and its retries.
constexpr std::uint32_t convincing_run = 8;
constexpr Duration probe_interval = std::chrono::milliseconds(100);
// A longer Retry-After is renewed by the probes for as long as it is meant.
constexpr Duration longest_pushback = std::chrono::seconds(30);

}  // namespace

bool Backpressure::concerns(TenantId tenant) const {
    const TenantId held = tenant_;
    return held == everyone || held == tenant;
}

void Backpressure::on_pushback(Duration retry_after, TenantId tenant, TimePoint now) {
    const std::uint32_t run = run_++;
    if (run == 0) {
        run_began_ = now;
        tenant_ = tenant;
    } else if (!concerns(tenant)) {
        tenant_ = everyone;
    }
    if (run + 1 >= convincing_run) until_ = now + std::min(retry_after, longest_pushback);
}

void Backpressure::on_acceptance(TenantId tenant, TimePoint sent, TimePoint now) {
    // Refusals are quick, so a good reply may well be to a request from before them.
    if (sent < run_began_.load()) return;
    if (now < until_.load() && !concerns(tenant)) return;
    run_ = 0;
    until_ = TimePoint::min();
    next_probe_ = TimePoint::min();
}

Backpressure::Delay Backpressure::delay(TimePoint latest, TimePoint now) {
    const TimePoint until = std::max(until_.load(), now);
    for (TimePoint booked = next_probe_;;) {
        const TimePoint turn = std::max(booked, now);
        if (turn >= until || turn > std::max(latest, now)) return {until, false};
        if (next_probe_.compare_exchange_weak(booked, turn + probe_interval)) return {turn, true};
    }
}

}  // namespace stopbank::policy
