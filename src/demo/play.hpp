#pragma once

// Plays the acts on one loop: it sends each request both ways, breaks both copies of the service alike, and
// reports an act once every one of its callers has a result.
//
// Arrivals follow a Poisson process, and do not wait for replies. Acts follow each other without a pause, so
// `scenes_` holds those that have begun and are not yet reported, the one that is playing last.

#include <deque>

#include "demo/callers.hpp"
#include "demo/instance.hpp"
#include "demo/screen.hpp"

namespace stopbank::demo {

class Service {
public:
    explicit Service(net::Loop& loop);

    [[nodiscard]] std::vector<net::Address> addresses() const;
    void take_down(std::size_t count);

private:
    std::deque<Instance> instances_;
};

class Play {
public:
    struct Stage {
        net::Loop& loop;
        const Screen& screen;
        Service& exposed;
        Service& sheltered;
        net::Address gateway;  // in front of `sheltered`
    };

    // Stops the loop at the end, unless it repeats. The loop throws std::runtime_error if descriptors run
    // out.
    Play(const Stage& stage, Duration length, bool repeats);

private:
    struct Scene {
        std::size_t act = 0;
        TimePoint begins_at;
        TimePoint ends_at;
        std::size_t sent = 0;
        Comparison quiet;
        Comparison noisy;
    };

    void begin(std::size_t act, TimePoint at);
    void arrive();
    void send(Scene& scene);
    void review();
    void report(const Scene& scene);

    Stage stage_;
    Duration length_;
    bool repeats_;
    Random random_{1};
    std::deque<Scene> scenes_;
    Comparison whole_;
    TimePoint next_arrival_;
    Callers direct_;
    Callers guarded_;
    net::Timer arrival_timer_;
    net::Timer review_timer_;
};

}  // namespace stopbank::demo
