#pragma once

// What a simulation is given: services of finite capacity, what befalls them, and the traffic offered.
// Times count from the start of the run.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::plan {

enum class Mode : std::uint8_t {
    up,
    down,     // refuses connections, and resets those it has
    hung,     // accepts requests and loses them
    stalled,  // keeps requests for later
    absent,   // not started yet, so no gateway knows of it
};

// How an instance treats more requests than it has workers.
enum class Discipline : std::uint8_t {
    queue,  // a thread pool: the rest wait their turn
    share,  // cores under an event loop or a thread per request: all run, and all slow down
};

// How one instance behaves for a while.
struct Health {
    std::uint32_t workers = 1;
    Duration service_time = std::chrono::milliseconds(10);  // the mean
    double spread = 0.5;    // standard deviation of the service time over its mean; log-normal
    double contention = 0;  // extra service time for each further `workers` requests held
    double error_rate = 0;  // share of attempts answered 503 at once
    std::optional<std::uint32_t> max_waiting;  // more than this are answered 503 at once
    Mode mode = Mode::up;

    // Requests of cost 1 a second, at best.
    [[nodiscard]] double capacity() const {
        return mode == Mode::up && error_rate < 1 ? workers / to_seconds(service_time) : 0;
    }
};

// A value that holds from a time until the next entry's.
template <typename Value>
struct From {
    Duration at{};
    Value value{};
};

// In order of time, the first entry at zero.
template <typename Value>
using Schedule = std::vector<From<Value>>;

template <typename Value>
const Value& value_at(const Schedule<Value>& schedule, Duration time) {
    return std::prev(std::ranges::upper_bound(schedule, time, {}, &From<Value>::at))->value;
}

// Like most servers, it finishes work whose caller has left.
struct Service {
    std::string upstream;
    std::vector<Schedule<Health>> instances;
    Discipline discipline = Discipline::queue;
    Duration round_trip{};  // added to each reply, without holding a worker
};

struct Stream {
    std::string route;
    std::string tenant;
    Schedule<double> rate{{}};        // Poisson arrivals a second, whatever becomes of them
    std::uint32_t looping = 0;        // and callers that each send again once answered, as load testers do
    double cost = 1;                  // multiple of the service time; no gateway is told
    std::optional<Duration> timeout;  // told to the gateway; the caller hangs up then
    std::uint32_t tries = 1;          // the caller's own, each at once and with a fresh timeout
    bool safe = true;                 // a GET rather than a POST
    bool keyed = false;               // it has an Idempotency-Key
    bool job = false;                 // it goes to the run's depot, if there is one
    std::uint64_t bytes = 0;          // of each request
};

// Spells in which nothing at all runs, as on a crowded host.
struct Pauses {
    Duration mean_gap{};
    Duration longest{};
};

struct Scenario {
    Duration length{};                        // of the traffic; the run goes on until all is answered
    Duration step = std::chrono::seconds(1);  // the grain of the ideal and of the timeline
    std::uint32_t replicas = 1;               // gateways that know nothing of each other
    std::vector<Service> services;
    std::vector<Stream> streams;
    std::optional<Pauses> pauses;
};

}  // namespace stopbank::plan
