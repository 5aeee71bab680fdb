#include "plan/simulate.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <stdexcept>

#include "plan/caller.hpp"
#include "plan/ideal.hpp"

namespace stopbank::plan {
namespace {

// A looping caller takes this long to send again, so that instant refusals cannot stop time.
constexpr Duration turnaround = std::chrono::microseconds(50);

Flow resolve(const Stream& stream, const PolicySettings& settings, const Scenario& scenario) {
    const auto route = std::ranges::find(settings.routes, stream.route, &RouteSettings::name);
    if (route == settings.routes.end()) {
        throw std::invalid_argument("the scenario sends traffic to \"" + stream.route +
                                    "\", which is no route");
    }
    const auto service = std::ranges::find(scenario.services, route->upstream, &Service::upstream);
    if (service == scenario.services.end()) {
        throw std::invalid_argument("the scenario has no service for the upstream \"" + route->upstream +
                                    '"');
    }
    return {&stream, static_cast<std::size_t>(route - settings.routes.begin()),
            static_cast<std::size_t>(service - scenario.services.begin())};
}

// The callers of one stream at one replica. Arrivals have a generator of their own, so that nothing a
// gateway does can change them.
class Source final : Clock::Target, Caller::Listener {
public:
    struct World {
        Clock& clock;
        Network& network;
        const Scenario& scenario;
        Report& report;
        const RunOptions& options;
        Depot* depot;
    };

    Source(const World& world, Replica& replica, const Flow& flow, std::uint64_t seed)
        : world_(world), replica_(replica), flow_(flow), random_(seed) {
        plan_arrival();
    }

    void add_looping_caller() { world_.clock.schedule(world_.clock.now() + turnaround, *this, looping); }

private:
    enum Tag : std::uint8_t { poisson, looping };

    void on_event(std::uint64_t tag) override {
        const Duration arrived = tag == poisson ? arrival_ : world_.clock.elapsed();
        if (tag == poisson) plan_arrival();
        if (arrived >= world_.scenario.length) return;
        Tally& tally = world_.report.timeline[arrived / world_.scenario.step].streams[stream_index()];
        if (flow_.stream->job && world_.depot != nullptr) return world_.depot->submit(flow_, replica_, tally);
        if (idle_.empty()) {
            Listener& listener = *this;
            idle_.push_back(&callers_.emplace_back(world_.clock, world_.network, replica_, listener));
        }
        Caller& caller = *idle_.back();
        idle_.pop_back();
        if (tag == looping) loopers_.insert(&caller);
        caller.start(flow_, tally);
    }

    [[nodiscard]] std::size_t stream_index() const { return flow_.stream - world_.scenario.streams.data(); }

    void on_finished(Caller& caller, std::optional<Duration> useful_after) override {
        if (world_.options.witness) {
            world_.options.witness({stream_index(), caller.arrived() - world_.clock.start(), useful_after});
        } else if (useful_after) {
            world_.report.latencies.push_back(*useful_after);
        }
        idle_.push_back(&caller);
        if (loopers_.erase(&caller) > 0) add_looping_caller();
    }

    // A Poisson process has no memory, so a draw that passes a change of rate starts over from there.
    void plan_arrival() {
        const Schedule<double>& rates = flow_.stream->rate;
        for (; phase_ < rates.size(); ++phase_) {
            const Duration end = phase_ + 1 < rates.size() ? rates[phase_ + 1].at : world_.scenario.length;
            const double rate = rates[phase_].value / world_.scenario.replicas;
            arrival_ = rate > 0 ? std::min(end, arrival_ + poisson_gap(rate, random_)) : end;
            if (arrival_ < end) return world_.clock.schedule(world_.clock.start() + arrival_, *this, poisson);
        }
    }

    World world_;
    Replica& replica_;
    Flow flow_;
    Random random_;
    std::size_t phase_ = 0;
    Duration arrival_{};
    std::deque<Caller> callers_;
    std::vector<Caller*> idle_;
    std::set<const Caller*> loopers_;
};

class Simulation final : Clock::Target {
public:
    Simulation(const PolicySettings& settings, const Scenario& scenario, const RunOptions& options)
        : scenario_(scenario),
          options_(options),
          random_(options.seed),
          clock_(scenario.pauses, random_),
          network_(clock_, scenario, random_) {
        for (std::uint32_t i = 0; i < scenario.replicas; ++i) {
            PolicySettings own = settings;
            if (options.adapt) options.adapt(own, i);
            replicas_.emplace_back(clock_, std::move(own), scenario, random_.next());
        }
        schedule_changes_and_readings();
        if (options.open_depot) depot_ = options.open_depot({clock_, network_, replicas_});
        for (const Stream& stream : scenario.streams) add_sources(resolve(stream, settings, scenario));
    }

    Report run() && {
        while (clock_.run_next_event()) {
        }
        for (const Service& service : scenario_.services) {
            const Gauges left = read(service);
            report_.slots_left += left.slots + left.queued;
        }
        report_.attempts = network_.delivered();
        return std::move(report_);
    }

private:
    // The tag of a reading is the index of its step.
    static constexpr std::uint64_t change = ~std::uint64_t{0};
    static constexpr std::uint64_t change_of_lists = change - 1;  // an instance also appears or goes

    void schedule_changes_and_readings() {
        std::map<Duration, bool> changes;
        for (const Service& service : scenario_.services) {
            for (const auto& instance : service.instances) {
                bool absent = instance.front().value.mode == Mode::absent;
                for (const auto& [at, health] : instance) {
                    const bool was_absent = std::exchange(absent, health.mode == Mode::absent);
                    changes[at] |= absent != was_absent;
                }
            }
        }
        for (const auto& [at, of_lists] : changes)
            clock_.schedule(clock_.start() + at, *this, of_lists ? change_of_lists : change);
        for (Duration at{}; at < scenario_.length; at += scenario_.step) {
            clock_.schedule(clock_.start() + at + scenario_.step, *this, report_.timeline.size());
            report_.timeline.push_back({.streams = std::vector<Tally>(scenario_.streams.size())});
        }
    }

    void add_sources(const Flow& flow) {
        const std::size_t first = sources_.size();
        for (Replica& replica : replicas_) {
            sources_.emplace_back(Source::World{clock_, network_, scenario_, report_, options_, depot_.get()},
                                  replica, flow, random_.next());
        }
        for (std::uint32_t i = 0; i < flow.stream->looping; ++i) {
            sources_[first + i % replicas_.size()].add_looping_caller();
        }
    }

    void on_event(std::uint64_t tag) override {
        if (tag < change_of_lists) {
            for (const Service& service : scenario_.services) {
                report_.timeline[tag].services.push_back(read(service));
            }
            return;
        }
        network_.follow_scenario();
        for (Replica& replica : replicas_) {
            if (tag == change_of_lists) replica.discover();
            if (options_.oracle_slots_per_worker) replica.learn_the_truth(*options_.oracle_slots_per_worker);
        }
    }

    [[nodiscard]] Gauges read(const Service& service) const {
        Gauges sum{.limit = 0};
        for (const Replica& replica : replicas_) {
            const UpstreamStatus status = replica.upstream(service).status(clock_.now());
            sum.limit = sum.limit && status.limit ? std::optional(*sum.limit + *status.limit) : std::nullopt;
            sum.slots += status.slots;
            sum.queued += status.queued;
        }
        return sum;
    }

    const Scenario& scenario_;
    RunOptions options_;
    Random random_;
    Clock clock_;
    Report report_;
    std::deque<Replica> replicas_;  // outlives the permits in the network and the calls in the sources
    Network network_;
    std::unique_ptr<Depot> depot_;
    std::deque<Source> sources_;
};

}  // namespace

Report simulate(const PolicySettings& settings, const Scenario& scenario, const RunOptions& options) {
    Report report = Simulation(settings, scenario, options).run();
    report.shares = fair_shares(settings, scenario, report.timeline);
    return report;
}

double oracle_share(const PolicySettings& settings, const Scenario& scenario, std::uint64_t seed) {
    double best = 0;
    for (const double slots_per_worker : {1.0, 1.25}) {
        best = std::max(best, simulate(settings, scenario, {seed, slots_per_worker}).share_of_ideal());
    }
    return best;
}

}  // namespace stopbank::plan
