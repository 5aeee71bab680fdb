// An accepted job is in one place: its tenant's queue, the delayed list, or a delivery. It is tallied and
// witnessed once.

#include "forecast/depot.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <map>

#include "jobs/backlog.hpp"
#include "jobs/pace.hpp"
#include "jobs/verdict.hpp"

namespace stopbank::forecast {
namespace {

struct Job {
    const plan::Flow* flow;
    plan::Tally* tally;
    TimePoint arrived;
    std::int64_t attempts = 0;

    [[nodiscard]] std::int64_t bytes() const { return static_cast<std::int64_t>(flow->stream->bytes); }
};

struct Run {
    plan::Depot::Site site;
    const config::Config& config;
    const Study& study;
    std::function<void(const plan::Ending&)> witness;
    Random random;
};

// The jobs of one route, which all replicas share.
class Shelf final : plan::Clock::Target {
public:
    Shelf(Run& run, const config::Route& route, BacklogFigures& figures)
        : run_(run),
          route_(route),
          unprocessed_(std::ranges::find(run.config.upstreams, route.policy.upstream,
                                         [](const auto& upstream) { return upstream.policy.name; })
                           ->policy.unprocessed),
          figures_(figures),
          hands_(run.site.replicas.size()) {
        run.site.clock.schedule(now(), *this, period);
    }

    void submit(const plan::Flow& flow, std::size_t replica, plan::Tally& tally) {
        const Job job{&flow, &tally, now()};
        ++tally.offered;
        const std::string_view tenant = flow.stream->tenant;
        if (backlog_.admit(job.bytes(), {tenant, weight_of(tenant)}, *route_.jobs, now())) {
            return tell(job, tally.refusals[static_cast<std::size_t>(Refusal::backlog_full)]);
        }
        queues_[tenant].push_back(job);
        ++figures_.accepted;
        figures_.most_jobs = std::max(figures_.most_jobs, ++held_.waiting);
        figures_.most_bytes = std::max(figures_.most_bytes, held_.bytes += job.bytes());
        claim(replica);
    }

private:
    // Any other tag is a replica that should claim.
    static constexpr std::uint64_t period = ~std::uint64_t{0};

    struct Delivery final : plan::Caller::Listener {
        Delivery(Shelf& owner, std::size_t index)
            : shelf(owner),
              replica(index),
              caller(owner.run_.site.clock, owner.run_.site.network, owner.run_.site.replicas[index], *this) {
        }

        void on_finished(plan::Caller& /*caller*/, std::optional<Duration> /*useful_after*/) override {
            shelf.conclude(*this);
        }

        Shelf& shelf;
        std::size_t replica;
        plan::Caller caller;
        std::optional<Job> job;
        plan::Tally heard;
    };

    // What one replica is delivering.
    struct Hand {
        jobs::Pace pace;
        std::list<Delivery> deliveries;
        std::vector<Delivery*> idle;
        std::map<std::string_view, std::int64_t> by_tenant;
        bool held_back = false;
        bool paused = false;  // until the end of the period

        [[nodiscard]] std::int64_t size() const { return std::ssize(deliveries) - std::ssize(idle); }
    };

    [[nodiscard]] TimePoint now() const { return run_.site.clock.now(); }
    [[nodiscard]] Duration elapsed() const { return run_.site.clock.elapsed(); }

    [[nodiscard]] double weight_of(std::string_view tenant) const {
        const auto named = run_.config.tenant_weights.find(tenant);
        return named == run_.config.tenant_weights.end() ? 1 : named->second;
    }

    void on_event(std::uint64_t tag) override {
        if (tag != period) return claim(tag);
        survey();
        for (std::size_t replica = 0; replica < hands_.size(); ++replica) {
            Hand& hand = hands_[replica];
            const auto unsent = [](const Delivery& one) {
                return one.job && one.caller.first_sent() == never;
            };
            hand.pace.end_period({.held_back = std::exchange(hand.held_back, false),
                                  .in_hand = hand.size(),
                                  .waiting = std::ranges::count_if(hand.deliveries, unsent),
                                  .most = route_.jobs->concurrency});
            hand.paused = false;
            claim(replica);
        }
        if (elapsed() <= run_.study.scenario.length || held_.waiting + held_.running > 0)
            run_.site.clock.schedule(now() + jobs::Pace::period, *this, period);
    }

    void survey() {
        const bool over = elapsed() >= run_.study.settled;
        while (!delayed_.empty() && (over || delayed_.begin()->first <= now())) {
            put_back(delayed_.extract(delayed_.begin()).mapped());
        }
        std::optional<Duration> oldest;
        std::optional<store::Census> census;
        if (backlog_.begin_survey(now())) census.emplace();
        for (auto& [tenant, queue] : queues_) {
            while (!queue.empty() && (over || now() - queue.front().arrived > route_.jobs->expire_after)) {
                --held_.waiting;
                held_.bytes -= queue.front().bytes();
                ++figures_.unfinished;
                tell(queue.front(), queue.front().tally->silent);
                queue.pop_front();
            }
            if (queue.empty()) continue;
            oldest = std::max(oldest.value_or(Duration()), now() - queue.front().arrived);
            if (census) census->emplace(tenant, queue.size());
        }
        backlog_.end_survey({.tally = held_, .oldest = oldest, .census = std::move(census)}, now());
        if (elapsed() < run_.study.scenario.length) {
            figures_.by_step.resize(elapsed() / run_.study.scenario.step + 1);
            figures_.by_step.back() = static_cast<double>(held_.waiting);
        }
    }

    void put_back(const Job& job) {
        std::deque<Job>& queue = queues_[job.flow->stream->tenant];
        queue.insert(std::ranges::upper_bound(queue, job.arrived, {}, &Job::arrived), job);
    }

    // Of the tenant with the fewest in hand for its weight; among equals, tenants take turns.
    std::deque<Job>* next_queue(Hand& hand) {
        std::deque<Job>* best = nullptr;
        std::pair<double, bool> least;
        for (auto& [tenant, queue] : queues_) {
            if (queue.empty()) continue;
            const std::pair rank(static_cast<double>(hand.by_tenant[tenant]) / weight_of(tenant),
                                 tenant <= last_served_);
            if (best != nullptr && rank >= least) continue;
            best = &queue;
            least = rank;
        }
        return best;
    }

    void claim(std::size_t replica) {
        Hand& hand = hands_[replica];
        while (!hand.paused) {
            std::deque<Job>* queue = next_queue(hand);
            if (queue == nullptr) return;
            if (hand.size() >= std::min<std::int64_t>(hand.pace.window(), route_.jobs->concurrency)) {
                hand.held_back = true;
                return;
            }
            if (hand.idle.empty()) hand.idle.push_back(&hand.deliveries.emplace_back(*this, replica));
            Delivery& delivery = *hand.idle.back();
            hand.idle.pop_back();
            plan::Flow flow = *delivery.job.emplace(queue->front()).flow;
            queue->pop_front();
            ++hand.by_tenant[last_served_ = flow.stream->tenant];
            --held_.waiting;
            ++held_.running;
            flow.background = true;
            delivery.caller.start(flow, delivery.heard = {});
        }
    }

    void conclude(Delivery& delivery) {
        Hand& hand = hands_[delivery.replica];
        const Job job = *std::exchange(delivery.job, std::nullopt);
        hand.idle.push_back(&delivery);
        --hand.by_tenant[job.flow->stream->tenant];
        --held_.running;
        const TimePoint sent = delivery.caller.first_sent();
        if (sent == never) {
            hand.pace.on_trouble();
            hand.paused = true;
            ++held_.waiting;
            return put_back(job);
        }
        if (job.attempts == 0) figures_.longest_wait = std::max(figures_.longest_wait, sent - job.arrived);
        backlog_.note_attempt(job.flow->stream->tenant);
        const unsigned status = delivery.heard.useful > 0 ? 200 : delivery.heard.failed > 0 ? 503 : 0;
        const jobs::Attempted attempt{.number = job.attempts + 1,
                                      .repeatable = job.flow->stream->safe || route_.policy.idempotent ||
                                                    route_.policy.upstream_deduplicates,
                                      .status = status,
                                      .unprocessed = unprocessed_[status]};
        jobs::shows_trouble(attempt) ? hand.pace.on_trouble() : hand.pace.on_reply(now() - sent);
        follow(job, jobs::judge(attempt, *route_.jobs, run_.random));
        run_.site.clock.schedule(now(), *this, delivery.replica);
    }

    void follow(Job job, const store::JobEnd& end) {
        job.attempts = end.attempts;
        if (end.state == store::JobState::delayed) {
            ++held_.waiting;
            delayed_.emplace(now() + end.delay, job);
            return;
        }
        ++held_.completed;
        held_.bytes -= job.bytes();
        plan::Tally& tally = *job.tally;
        tell(job, end.state == store::JobState::succeeded ? tally.useful
                  : end.state == store::JobState::failed  ? tally.failed
                                                          : tally.silent);
    }

    void tell(const Job& job, std::uint64_t& outcome) {
        ++outcome;
        run_.witness({static_cast<std::size_t>(job.flow->stream - run_.study.scenario.streams.data()),
                      job.arrived - run_.site.clock.start(),
                      &outcome == &job.tally->useful ? std::optional(now() - job.arrived) : std::nullopt});
    }

    Run& run_;
    const config::Route& route_;
    StatusSet unprocessed_;
    BacklogFigures& figures_;
    jobs::Backlog backlog_;
    store::Tally held_;
    std::map<std::string_view, std::deque<Job>> queues_;  // by tenant, oldest first
    std::multimap<TimePoint, Job> delayed_;
    std::string_view last_served_;
    std::deque<Hand> hands_;  // by replica
};

class Shelves final : public plan::Depot {
public:
    Shelves(Run run, std::vector<BacklogFigures>& figures) : run_(std::move(run)) {
        for (BacklogFigures& one : figures) {
            const auto route = std::ranges::find(run_.config.routes, one.route,
                                                 [](const config::Route& each) { return each.policy.name; });
            by_route_.try_emplace(one.route, run_, *route, one);
        }
    }

    void submit(const plan::Flow& flow, plan::Replica& replica, plan::Tally& tally) override {
        const auto& replicas = run_.site.replicas;
        const auto found =
            std::ranges::find_if(replicas, [&](const auto& each) { return &each == &replica; });
        by_route_.at(flow.stream->route).submit(flow, found - replicas.begin(), tally);
    }

private:
    Run run_;
    std::map<std::string, Shelf> by_route_;
};

}  // namespace

void add_depot(plan::RunOptions& options, const config::Config& config, const Study& study,
               std::vector<BacklogFigures>& figures) {
    for (const plan::Stream& stream : study.scenario.streams) {
        if (stream.job && !std::ranges::contains(figures, stream.route, &BacklogFigures::route))
            figures.push_back({stream.route});
    }
    options.open_depot = [&, witness = options.witness, seed = options.seed](const plan::Depot::Site& site) {
        return std::make_unique<Shelves>(Run{site, config, study, witness, Random(~seed)}, figures);
    };
}

}  // namespace stopbank::forecast
