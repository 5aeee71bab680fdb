#pragma once

// Finds how many attempts an upstream can usefully hold, with no figure given. Its owner holds a lock.
//
//     watch (no limit) --alarm--> search (large steps) --knee found--> tracker (small swings)
//
// The tracker returns to the search when the service changes, and both return to the watch once the limit
// holds nobody back. This class measures, and moves between the stages; they decide.

#include <cstdint>
#include <optional>
#include <variant>

#include "policy/attempt_sample.hpp"
#include "policy/limit/brake.hpp"
#include "policy/limit/search.hpp"
#include "policy/limit/tracker.hpp"
#include "policy/limit/watch.hpp"
#include "policy/limit/work_table.hpp"

namespace stopbank::policy {

class AdaptiveLimit {
public:
    // Adding `clock_offset` to a time gives one on a clock that other gateways share.
    explicit AdaptiveLimit(Duration clock_offset = {}) : clock_offset_(clock_offset) {}

    void record(const AttemptSample& sample);
    // After each batch of samples, and after any turn that sent or queued an attempt: silence is evidence.
    void update(TimePoint now, UpstreamLoad load);

    // Absent while the upstream shows no queue. Never 0.
    [[nodiscard]] std::optional<std::uint32_t> limit() const {
        return limit_.transform([&](std::uint32_t limit) { return limit + stuck_; });
    }
    // The limit is a precaution that may soon be lifted, so it is no reason to refuse anyone early.
    [[nodiscard]] bool may_leap() const;

private:
    Present account_for(TimePoint now, const UpstreamLoad& load);
    void advance(Watch& watch, const Present& present);
    void advance(Search& search, const Present& present);
    void advance(Tracker& tracker, const Present& present);
    void raise_alarm(const Window& evidence, const Present& present);
    Window close_window();
    [[nodiscard]] bool is_stuck(const Present& present) const;
    void measure_from(std::optional<TimePoint> time);
    [[nodiscard]] std::optional<double> wanted_limit() const;

    Duration clock_offset_;
    std::variant<Watch, Search, Tracker> stage_;
    Brake brake_;
    std::optional<std::uint32_t> limit_;
    Baseline baseline_;
    WorkTable work_;

    Window turn_;    // since the last update
    Window window_;  // since the stage last took one
    UpstreamLoad load_;
    bool started_ = false;
    TimePoint now_;
    TimePoint heard_at_;
    bool heard_ = false;
    double present_stretch_ = 1;
    double recent_peak_ = 0;  // in flight

    // After a step of the search, attempts sent earlier are left out; `stale_` of them are in flight.
    std::optional<TimePoint> measured_from_;
    double stale_ = 0;

    // Attempts that were in flight at `stuck_by_` and still are. They are neither measured nor limited.
    std::uint32_t stuck_ = 0;
    TimePoint stuck_by_;
    std::uint32_t answers_owed_ = 0;  // before more are set aside, or a stall would be sent ever more
};

}  // namespace stopbank::policy
