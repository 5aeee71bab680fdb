#include "forecast/workload.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "forecast/words.hpp"

namespace stopbank::forecast {
namespace {

using namespace std::chrono_literals;

// These keep a run within a few minutes, and its memory near a gigabyte.
constexpr double most_requests = 50e6;
constexpr double most_outstanding = 1e6;
constexpr double jobs_per_call = 20;            // in the same memory
constexpr double most_instances_seen = 20'000;  // by all replicas together

}  // namespace

void Workload::add(const plan::Stream& stream, const config::Route& route) {
    const Duration patience =
        std::min(route.policy.deadline, stream.timeout.value_or(longest_duration)) * stream.tries;
    longest_patience_ = std::max(longest_patience_, patience);
    double requests = 0;
    double peak = 0;
    Duration end = scenario_.length;
    for (auto phase = stream.rate.rbegin(); phase != stream.rate.rend(); end = (phase++)->at) {
        requests += phase->value * to_seconds(end - phase->at);
        peak = std::max(peak, phase->value);
    }
    requests_ += requests * stream.tries;
    outstanding_ += std::min(requests, peak * to_seconds(patience));
    if (stream.job) add_jobs(route, requests, stream.bytes);
}

// A job may wait for `start_within`, then one deadline for a slot, and run for another.
void Workload::add_jobs(const config::Route& route, double jobs, std::uint64_t bytes) {
    const Duration wait =
        std::min<Duration>(route.jobs->start_within.value_or(0s) + 2 * route.policy.deadline, 1h);
    longest_patience_ = std::max(longest_patience_, wait);
    outstanding_ += std::min(jobs, static_cast<double>(route.jobs->max_bytes) / static_cast<double>(bytes)) /
                    jobs_per_call;
    requests_ += to_seconds(scenario_.length) * scenario_.replicas;  // for the surveys of its backlog
}

void Workload::check(const config::Mapping& top, double instances) const {
    if (instances * scenario_.replicas > most_instances_seen) {
        top.conflict({"services"},
                     fmt::format("has {} instances for each of {} replicas, and the limit of the "
                                 "product is {}; use fewer, with more workers each",
                                 figure(instances), scenario_.replicas, figure(most_instances_seen)));
    }
    if (requests_ > most_requests) {
        top.conflict({"traffic"},
                     fmt::format("comes to {} requests, and the limit is {}; shorten the duration, "
                                 "or scale rates and workers down together",
                                 figure(requests_), figure(most_requests)));
    } else if (outstanding_ > most_outstanding) {
        top.conflict({"traffic"},
                     fmt::format("could have {} requests waiting at once, and the limit is {}; give "
                                 "the callers a timeout, or scale rates and workers down together",
                                 figure(outstanding_), figure(most_outstanding)));
    }
}

}  // namespace stopbank::forecast
