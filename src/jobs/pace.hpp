#pragma once

// How many of a route's jobs to have in hand, and whose. Admission decides how many the service gets; the
// pace only keeps a few waiting there, and brings a backlog on gently enough for admission to learn the
// limit.

#include <cstdint>
#include <optional>
#include <span>

#include "stopbank/time.hpp"

namespace stopbank::jobs {

class Pace {
public:
    static constexpr Duration period = std::chrono::milliseconds(100);

    [[nodiscard]] std::int64_t window() const { return static_cast<std::int64_t>(window_); }

    void on_reply(Duration latency);
    // The service failed, or admission refused.
    void on_trouble();

    struct Load {
        bool held_back = false;  // by the window, at some time in the period
        std::int64_t in_hand = 0;
        std::int64_t waiting = 0;  // of those, in admission
        std::int64_t most = 0;
    };
    void end_period(const Load& load);

private:
    static constexpr double first_window = 4;

    void heed(double latency);

    double window_ = first_window;
    bool troubled_ = false;
    double latency_sum_ = 0;
    double replies_ = 0;
    double best_latency_ = 0;          // of the periods' means; zero is unknown
    std::optional<double> slowed_at_;  // the window when the service became slow, while it is
};

struct Claimant {
    double weight = 1;
    std::int64_t in_hand = 0;
    std::int64_t granted = 0;
};

// Grants each of `places` to whoever has the fewest for their weight; among equals, to the first.
void share_out(std::span<Claimant> claimants, std::int64_t places);

}  // namespace stopbank::jobs
