#pragma once

// The second stage: finds the knee in a few large steps, measuring at each limit.
//
// After an alarm the first limit is what is in flight already. If that holds nobody back, nothing more is
// done. The search goes down only on evidence of a queue, because going down is what can refuse healthy
// traffic; without any, it goes up and sees whether throughput follows.

#include <cstdint>
#include <optional>
#include <vector>

#include "policy/limit/knee.hpp"

namespace stopbank::policy {

class Search {
public:
    enum class Verdict : std::uint8_t {
        waiting,
        stepped,  // from here on, only attempts sent under the new limit may be measured
        found,
        needless,
    };

    static Search after_alarm(double limit, const Window& evidence);
    static Search downward_from(double limit);
    static Search upward_from(const Window& seen, const Baseline& baseline);

    [[nodiscard]] double limit() const { return limit_; }
    // There is no evidence of overload so far, so the limit may yet rise a long way.
    [[nodiscard]] bool may_leap() const { return !overloaded_; }
    [[nodiscard]] const Knee& knee() const { return knee_; }

    // Before each test of completeness.
    void bear_silence(const Window& open, const Present& present, const Baseline& baseline);
    [[nodiscard]] bool is_complete(const Window& open, const Present& present,
                                   const Baseline& baseline) const;
    Verdict take(const Window& window, const Present& present, Baseline& baseline);

private:
    explicit Search(double limit) : limit_(std::ceil(limit)) {}

    [[nodiscard]] bool proves_queue(const Window& window, const Baseline& baseline) const;
    [[nodiscard]] bool was_stall(const Window& window) const;
    [[nodiscard]] bool is_lasting(const Window& window, const Present& present,
                                  const Baseline& baseline) const;
    Verdict retreat(const Window& window, const Baseline& baseline);
    Verdict take_slack(const Window& window, Baseline& baseline);
    Verdict step_from_alarm(const Window& window, const Baseline& baseline);
    Verdict step(const Measurement& latest, const Baseline& baseline);
    void leap(const Measurement& latest, const Baseline& baseline);
    void cut_below(double in_flight, double throughput, const Baseline& baseline);

    double limit_;
    std::vector<Measurement> measurements_;
    std::optional<Measurement> alarm_;  // until the first step has been measured
    Knee knee_;
    Window evidence_;     // from the first sign of trouble on
    Window slack_;        // since the limit last held anyone back
    double silence_ = 0;  // how far into the first window there were no replies
    int steps_ = 0;
    int leaps_ = 0;
    bool first_ = false;       // the limit is still that of the alarm
    bool downward_ = false;    // the way to go while the measurements leave it open
    bool overloaded_ = false;  // there is evidence of a queue
    bool was_silent_ = false;  // replies stopped, then came back slower
    bool flood_ = false;       // arrivals rose, so the baseline probably holds
    bool probing_ = false;     // the tracker suspects room
    bool has_cut_ = false;
    bool may_repeat_ = false;  // a measurement that contradicts the baseline is taken once more
};

}  // namespace stopbank::policy
