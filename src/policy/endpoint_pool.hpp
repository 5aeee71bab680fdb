#pragma once

// An upstream's endpoints and their health, learned from live traffic. Not thread-safe: its owner holds a
// lock, and the balancer reads the decisions from each Instance and from the roster.
//
// An endpoint is only ever judged against its peers, and is ejected only while one of them answers: trouble
// that all share is for the limit and the breaker. Those that still answer, however badly, are ejected only
// while half of the pool's weight remains.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "policy/balancer.hpp"
#include "policy/instance.hpp"
#include "stopbank/status.hpp"

namespace stopbank::policy {

class EndpointPool {
public:
    struct Observation {
        Finding finding = Finding::nothing;
        TimePoint sent;
        Duration latency{};
        Duration usual{};   // the route's; zero if unknown
        bool final = true;  // not the head of a reply whose verdict follows
    };

    void configure(const UpstreamSettings& settings, TimePoint now);
    void set_endpoints(std::vector<EndpointSpec> specs, TimePoint now);
    void set_healthy(const std::string& address, bool healthy, TimePoint now);

    // `crowded`: calls are queueing, so even a slow endpoint is needed.
    void record(Instance& instance, const Observation& seen, bool crowded, TimePoint now, Random& random);
    // Ends ejections and advances ramps.
    void review(TimePoint now);
    [[nodiscard]] TimePoint review_at() const { return review_at_; }

    // Changes whenever the roster does.
    [[nodiscard]] std::uint64_t version() const { return version_; }
    [[nodiscard]] std::shared_ptr<const Roster> roster();
    // Those that await their first active check are used only while there are no others.
    [[nodiscard]] std::uint32_t usable() const {
        return totals_.usable > 0 ? totals_.usable : totals_.pending;
    }
    [[nodiscard]] std::vector<EndpointStatus> status() const;

private:
    struct Totals {
        std::uint32_t pending = 0;
        std::uint32_t usable = 0;
        std::uint32_t serving = 0;
        std::uint64_t usable_weight = 0;
        std::uint64_t sound_weight = 0;  // serving, and not on probation
        Signs signs;                     // of those that serve
    };
    class Change;

    void count(const Vitals& vitals, int sign);
    [[nodiscard]] bool has_veteran(TimePoint listed_before, TimePoint now) const;
    void start(Instance& instance, bool joins_others, TimePoint now);
    void readmit(Instance& instance, TimePoint now);
    void eject(Instance& instance, Finding finding, TimePoint now, Random& random);
    static void publish(Instance& instance);

    [[nodiscard]] Signs peers_of(const Vitals& vitals) const;
    [[nodiscard]] static bool judge_failure(Vitals& vitals, const Signs& peers, Finding finding,
                                            TimePoint now);
    [[nodiscard]] bool judge_reply(Vitals& vitals, const Signs& peers, const Observation& seen);
    [[nodiscard]] bool can_spare(const Instance& instance, Finding finding) const;
    void note_answer(Instance& instance, TimePoint now);

    Duration slow_start_{};
    bool health_checked_ = false;
    std::vector<std::shared_ptr<Instance>> listed_;
    std::map<std::string, std::shared_ptr<Instance>, std::less<>> by_address_;
    Totals totals_;
    std::shared_ptr<const Roster> roster_;  // null after a change
    std::uint64_t version_ = 1;
    TimePoint review_at_ = never;

    double noise_ = 0;  // how far one reply's slowness usually lies from its endpoint's
    const Instance* last_to_answer_ = nullptr;
    TimePoint last_answer_ = TimePoint::min();
    TimePoint last_answer_by_another_ = TimePoint::min();
};

}  // namespace stopbank::policy
