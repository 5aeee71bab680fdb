#pragma once

// One modelled instance of a service. Each job that it accepts is answered once, unless it is hung or goes
// down first.

#include <cstdint>
#include <deque>
#include <queue>
#include <vector>

#include "plan/clock.hpp"
#include "plan/scenario.hpp"

namespace stopbank::plan {

class Instance final : Clock::Target {
public:
    // Names a job to whoever submitted it.
    using Ticket = std::uint64_t;

    // `replies` gets an event for each job done, tagged with its ticket.
    Instance(Clock& clock, const Service& service, Clock::Target& replies, std::uint64_t seed);

    void become(const Health& health);
    [[nodiscard]] const Health& health() const { return health_; }

    // False: it answers 503 instead.
    [[nodiscard]] bool submit(Ticket ticket, double cost);

private:
    struct Waiting {
        Ticket ticket;
        double cost;
    };

    struct Running {
        double done_at;  // on the scale of `progress_`
        Ticket ticket;

        auto operator<=>(const Running&) const = default;
    };

    void on_event(std::uint64_t tag) override;
    void catch_up();
    void carry_on();
    [[nodiscard]] double draw_seconds(double cost);
    [[nodiscard]] double slowdown() const;

    Clock& clock_;
    const Service& service_;
    Clock::Target& replies_;
    Random random_;
    Health health_;
    double sigma_ = 0;  // of the logarithm of the service time
    std::deque<Waiting> waiting_;
    std::priority_queue<Running, std::vector<Running>, std::greater<>> running_;
    double progress_ = 0;  // seconds of work that a job running from the start would have had
    double speed_ = 1;     // of `progress_`
    TimePoint progress_at_;
    TimePoint alarm_ = never;
};

}  // namespace stopbank::plan
