#pragma once

// What an upstream is like while nothing waits in it. It is only ever a first guess: an experiment that
// contradicts it replaces it.

#include <cmath>

#include "policy/limit/window.hpp"

namespace stopbank::policy {

struct Baseline {
    double stretch = 1;
    double in_flight = 0;     // while there is no limit
    bool trusted = false;     // seen to hold, rather than taken from the first replies
    double learned_from = 0;  // replies

    double spread = 0.5;
    double mean_work = 0;      // of a call; zero until the first reply
    double turnover_work = 0;  // of the calls that hold most slots
    double deadline = 0;       // of the latest route

    void learn_mix(const Window& window);

    [[nodiscard]] double throughput() const { return in_flight / stretch; }
    [[nodiscard]] double arrival_rate() const { return throughput() / mean_work; }
    [[nodiscard]] double turnover() const { return stretch * turnover_work; }
    // The standard error of the logarithm of a window's stretch or throughput.
    [[nodiscard]] double noise(const Window& window) const {
        return spread / std::sqrt(window.effective_replies());
    }
    // How much longer than usual a window's calls took, on average.
    [[nodiscard]] double wait(const Window& window) const {
        return (window.latency - window.work * stretch) / window.replies;
    }
    // A shorter wait or silence is as likely to be a scheduler's, and costs a caller next to nothing.
    [[nodiscard]] double harmless_wait() const;

    // Steady Poisson traffic often reaches the first of these, and all but never the second.
    [[nodiscard]] bool is_raised(double attempts) const;
    [[nodiscard]] bool is_surge(double attempts) const;
    // More arrived than usual, so the trouble need not be the service's.
    [[nodiscard]] bool is_flood(const Window& window) const;
};

}  // namespace stopbank::policy
