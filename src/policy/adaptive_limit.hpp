#pragma once

// Finds how many attempts an upstream can usefully hold. Not thread-safe: its owner holds a lock.

#include <cstdint>
#include <optional>

#include "policy/attempt_sample.hpp"
#include "stopbank/random.hpp"

namespace stopbank {

class AdaptiveLimit {
public:
    void record(const AttemptSample& sample);
    // After each batch of samples, and after any turn that sent or queued an attempt: silence is evidence.
    void update(TimePoint now, const UpstreamLoad& load, Random& random);

    // Absent while the upstream shows no queue. Never 0.
    [[nodiscard]] std::optional<std::uint32_t> limit() const { return limit_; }

private:
    std::optional<std::uint32_t> limit_;
    double unloaded_s_ = 0;
    double learned_ = 0;
    TimePoint round_start_{};
    double round_latency_s_ = 0;
    double round_replies_ = 0;
};

}  // namespace stopbank
