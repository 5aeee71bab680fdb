#pragma once

// What an upstream did over a span of time. Times are in seconds.
//
// Each reply counts as some `work`, in proportion to the usual latency of its kind of call. So slow and fast
// calls add up, and a change in their mix does not look like a queue. `Stretch` is latency over work, and
// `throughput` is work a second; by Little's law their product is the number of attempts in flight.

namespace stopbank::policy {

// How stretch varies with the attempts in flight at dispatch, by least squares.
class Trend {
public:
    void add(double in_flight, double stretch) {
        count_ += 1;
        x_ += in_flight;
        y_ += stretch;
        xx_ += in_flight * in_flight;
        xy_ += in_flight * stretch;
        yy_ += stretch * stretch;
    }
    Trend& operator+=(const Trend& other);

    [[nodiscard]] double mean_in_flight() const { return x_ / count_; }
    [[nodiscard]] double mean_stretch() const { return y_ / count_; }

    // In a queue, later arrivals wait for earlier ones. With few replies, none of these holds.
    [[nodiscard]] bool shows_queue() const;
    [[nodiscard]] bool suggests_queue() const;
    [[nodiscard]] bool shows_room() const;

private:
    // The relative change of stretch for a relative change of attempts: 0 with room, 1 in a queue.
    struct Elasticity {
        double value;
        double error;
    };

    [[nodiscard]] Elasticity elasticity() const;

    double count_ = 0;
    double x_ = 0;
    double y_ = 0;
    double xx_ = 0;
    double xy_ = 0;
    double yy_ = 0;
};

struct Window {
    double seconds = 0;
    double occupancy = 0;  // attempts in flight, times seconds
    double queued_seconds = 0;
    double peak_in_flight = 0;
    double peak_demand = 0;  // in flight and queued
    double arrived = 0;
    double shed = 0;

    // Sums over the attempts that ended, in whatever way.
    double ended = 0;
    double ended_latency = 0;
    double overdue = 0;    // at or after the route's deadline
    double time_used = 0;  // each as a share of that deadline
    double pushed_back = 0;

    // Sums over the replies that the service worked for.
    double replies = 0;
    double latency = 0;
    double work = 0;
    double latency_squared = 0;
    double latency_by_work = 0;
    double work_squared = 0;
    Trend trend;

    void add_reply(double its_latency, double its_work, double in_flight) {
        replies += 1;
        latency += its_latency;
        work += its_work;
        latency_squared += its_latency * its_latency;
        latency_by_work += its_latency * its_work;
        work_squared += its_work * its_work;
        trend.add(in_flight, its_latency / its_work);
    }
    Window& operator+=(const Window& other);
    friend Window operator+(Window one, const Window& other) { return one += other; }

    [[nodiscard]] double in_flight() const { return occupancy / seconds; }
    [[nodiscard]] double throughput() const { return work / seconds; }
    [[nodiscard]] bool mostly_overdue() const;

    // The rest need a reply.
    [[nodiscard]] double stretch() const { return latency / work; }
    // For a window that began with nothing in flight: quick calls return first, and this allows for the rest.
    [[nodiscard]] double settled_stretch(double spread) const;
    // The latency of the calls that hold most slots: the time in which what is in flight is replaced.
    [[nodiscard]] double turnover() const { return latency_by_work / work; }
    [[nodiscard]] double turnovers() const { return seconds / turnover(); }
    // A mean over a mix of dear and cheap calls is as noisy as one over this many equal calls.
    [[nodiscard]] double effective_replies() const { return work * work / work_squared; }
    // The standard deviation of one call's latency, over its mean.
    [[nodiscard]] double spread() const;
};

// The upstream at the end of a turn.
struct Present {
    double in_flight = 0;
    double demand = 0;   // in flight and queued
    double silence = 0;  // for how long attempts have been in flight and none has been answered
};

}  // namespace stopbank::policy
