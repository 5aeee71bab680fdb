#include "plan/fleet_faults.hpp"

#include <deque>
#include <functional>

#include "plan/fleet_world.hpp"
#include "policy/fleet_rate.hpp"
#include "stopbank/random.hpp"

namespace stopbank::plan {
namespace faults {
namespace {

using namespace std::chrono_literals;
using namespace policy;

// Short leases pack many lapses into a schedule.
constexpr Duration lease_length = 500ms;
constexpr Duration linger = 400ms;
constexpr Duration faulty_time = 4s;
constexpr Duration longest_fault = 2500ms;
constexpr Duration longest_recovery = 15s;
constexpr Duration traffic_step = 50ms;
constexpr TimePoint start = TimePoint(1h);
constexpr LineKey tenant = 7;
const std::string limit_name = "limit";

struct Counter final : Meter {
    ByLine<std::int64_t> enforce(const ByLine<Portion>& portions, TimePoint /*now*/) override {
        share = portions.at(everyone).amount.slots;
        return {};
    }
    ByLine<Usage> read(TimePoint /*now*/) override {
        return {{everyone, {.used = {hides_use ? 0 : std::ssize(calls)}, .demand = {callers}}}};
    }

    bool hides_use = false;
    std::int64_t share = 0;
    std::int64_t callers = 0;
    std::vector<TimePoint> calls;  // when each ends
};

struct Process {
    MemberId member = 0;
    std::size_t replica = 0;
    Duration skew{};  // no two clocks agree
    int clock_speed = 1;
    Lease lease;
    Allocator allocator;
    std::shared_ptr<Counter> slots = std::make_shared<Counter>();
    std::shared_ptr<FleetRate> rate = std::make_shared<FleetRate>();
    bool alive = true;
    bool leaving = false;
    TimePoint frozen_until;
    TimePoint cut_until;
};

class Schedule {
public:
    Schedule(std::uint64_t seed, Sabotage sabotage) : random_(seed), sabotage_(sabotage) {
        limits_rate_ = random_.below(3) == 0;
        keyed_ = limits_rate_ && random_.below(2) == 0;
        most_ = 1 + random_.below(24);
        // A tenant without a line of its own finds a larger even share full, which may add one burst.
        judge_ = {.per_second = random_.between(5, 30), .burst = (keyed_ ? 2.0 : 1.0) * most_};
        current_.resize(2 + random_.below(4));
        for (std::size_t replica = 0; replica < current_.size(); ++replica) launch(replica);
        for (std::uint32_t faults = 2 + random_.below(7); faults > 0; --faults)
            after(500ms + some(faulty_time - 500ms), [this] { strike(); });
        traffic();
    }

    std::string run() {
        while (verdict_.empty() && !recovered_) {
            if (now_ > start + faulty_time + longest_recovery) return "it did not recover";
            auto event = events_.extract(events_.begin());
            now_ = event.key();
            event.mapped()();
        }
        return verdict_;
    }

private:
    using Action = std::function<void()>;

    Duration some(Duration most) { return from_seconds(random_.between(0, to_seconds(most))); }
    [[nodiscard]] bool calm() const { return now_ > start + faulty_time; }
    [[nodiscard]] TimePoint clock(const Process& process) const {
        return start + (now_ - start) * process.clock_speed + process.skew;
    }
    [[nodiscard]] bool reaches_store(const Process& process) const {
        return now_ >= process.cut_until && now_ >= store_down_until_;
    }
    // Now and then a message is held up for longer than a lease.
    Duration delay() { return some(!calm() && random_.below(40) == 0 ? 1500ms : 10ms); }

    void after(Duration wait, Action action) { events_.emplace(now_ + wait, std::move(action)); }
    void on(Process& process, Duration wait, Action action) {
        after(wait, [this, &process, action = std::move(action)]() mutable {
            if (!process.alive) return;
            now_ < process.frozen_until ? on(process, process.frozen_until - now_, std::move(action))
                                        : action();
        });
    }

    // `statement` runs in the store, and returns what the process does with the answer. A process may give up
    // on a statement that has run, or that runs later.
    void ask(Process& process, const std::function<Action()>& statement) {
        const auto fail = [this, &process] {
            process.lease.on_failure(clock(process));
            pause(process);
        };
        if (!reaches_store(process)) return on(process, some(200ms), fail);
        const bool in_doubt = !calm() && random_.below(30) == 0;
        if (in_doubt) on(process, some(100ms), fail);
        after(in_doubt ? some(1s) : delay(), [=, this, &process] {
            Action then = now_ < store_down_until_ ? fail : statement();
            if (!in_doubt) on(process, delay(), reaches_store(process) ? std::move(then) : fail);
        });
    }

    void pause(Process& process) {
        on(process, process.lease.pause(), [this, &process] { renew(process); });
    }

    void renew(Process& process) {
        if (process.leaving) {
            process.lease.enter(Phase::gone, clock(process));
            process.alive = false;
        }
        ask(process, [this, &process, report = process.lease.report(clock(process))]() -> Action {
            const auto round =
                process.leaving ? std::nullopt : tables_.begin_round(process.member, lease_length, now_);
            return [this, &process, round, entry = tables_.renew(process.member, report)]() mutable {
                if (sabotage_ == Sabotage::minted_tokens) mint(entry);
                process.lease.on_answer(entry, clock(process));
                round ? allocate(process, *round) : pause(process);
            };
        });
    }

    static void mint(Entry& entry) {
        for (auto& [key, grant] : entry.grants[limit_name]) grant.tokens = grant.share.full.slots;
    }

    void allocate(Process& process, std::int64_t round) {
        ask(process, [this, &process, round, asked = clock(process)]() -> Action {
            return [this, &process, asked, reading = tables_.read(round)] {
                const auto plan =
                    std::make_shared<Plan>(process.allocator.plan(reading, asked, clock(process)));
                ask(process, [this, &process, plan, round = reading.round]() -> Action {
                    if (round == tables_.round || sabotage_ == Sabotage::late_plans)
                        tables_.write(std::move(*plan));
                    return [this, &process] { pause(process); };
                });
            };
        });
    }

    void configure(Process& process, std::int64_t max) {
        Lease::Limit limit{{.total = {max}, .settle = linger}, process.slots};
        if (limits_rate_) {
            limit = {{{max, to_rate_units(judge_.per_second)}, 0, longest_promise, keyed_}, process.rate};
            process.rate->configure(limit.terms);
        }
        // Beyond `forget_after`, only a strict replica keeps the bound.
        const bool strict = process.member % 2 == 0;
        process.lease.configure({.replica = std::to_string(process.replica),
                                 .lease = lease_length,
                                 .forget_after = strict ? Duration(1s) : Duration(10min),
                                 .strict = strict},
                                {{limit_name, limit}}, clock(process));
    }

    // It serves once it has shares; then any earlier process of its name drains and says goodbye.
    void launch(std::size_t replica) {
        Process& process = processes_.emplace_back();
        process.member = std::ssize(processes_);
        process.replica = replica;
        process.skew = some(24h);
        process.clock_speed = sabotage_ == Sabotage::fast_clock && replica == 0 ? 3 : 1;
        process.slots->hides_use = sabotage_ == Sabotage::hidden_use;
        configure(process, most_);
        current_[replica] = &process;
        on(process, some(100ms), [this, &process] { renew(process); });
        await_shares(process);
    }

    void await_shares(Process& process) {
        if (!process.lease.ready()) return on(process, 100ms, [this, &process] { await_shares(process); });
        for (Process& old : processes_) {
            if (old.replica != process.replica || old.member >= process.member || !old.alive) continue;
            if (now_ < old.frozen_until)
                return on(process, 100ms, [this, &process] { await_shares(process); });
            old.lease.enter(Phase::retiring, clock(old));
            on(old, some(1s), [&old] { old.leaving = true; });
        }
        process.lease.enter(Phase::serving, clock(process));
        process.slots->callers = random_.below(30);
    }

    void strike() {
        const std::size_t replica = random_.below(static_cast<std::uint32_t>(current_.size()));
        Process& process = *current_[replica];
        const Duration length = some(longest_fault);
        faults_end_ = std::max(faults_end_, now_ + length);
        switch (random_.below(8)) {
            case 0: process.alive = false; return after(length, [this, replica] { launch(replica); });
            case 1: process.leaving = true; return after(length, [this, replica] { launch(replica); });
            case 2: return launch(replica);
            case 3: process.frozen_until = now_ + length; return;
            case 4: process.cut_until = now_ + length; return;
            case 5: store_down_until_ = now_ + length; return;
            case 6:
                configure(process, 1 + random_.below(most_));
                return after(length, [this, &process] { configure(process, most_); });
            default:
                for (Process* other : current_) other->slots->callers = other == &process ? 40 : 0;
        }
    }

    void traffic() {
        std::erase_if(at_upstream_, [&](TimePoint ends) { return ends <= now_; });
        bool all_leased = true;
        for (Process& process : processes_) {
            if (!process.alive || now_ < process.frozen_until) continue;
            if (calm()) process.slots->callers = 30;
            all_leased = !process.lease.lapsed(clock(process)) && all_leased;
            limits_rate_ ? send_by_rate(process) : send_by_slots(process);
        }
        if (std::ssize(at_upstream_) > most_) verdict_ = "more calls than slots";
        if (calm() && now_ > faults_end_ && all_leased) recovered_ = fully_shared();
        after(traffic_step, [this] { traffic(); });
    }

    void send_by_slots(Process& process) {
        Counter& slots = *process.slots;
        std::erase_if(slots.calls, [&](TimePoint ends) { return ends <= now_; });
        while (std::ssize(slots.calls) < std::min(slots.share, slots.callers)) {
            slots.calls.push_back(now_ + some(sabotage_ == Sabotage::short_linger ? 5 * linger : linger));
            at_upstream_.push_back(slots.calls.back());
        }
    }

    void send_by_rate(Process& process) {
        const RateLimitSettings settings{.count = judge_.per_second, .wait = true};
        for (std::int64_t call = 0; call < process.slots->callers / 4; ++call) {
            const auto answer = process.rate->take(settings, tenant, false, 1s, clock(process));
            if (!answer.granted) continue;
            after(answer.wait, [this] {
                if (!judge_.admits(now_)) verdict_ = "more requests than rate and burst allow";
            });
        }
    }

    // What is not kept for a replica that may return has been handed out.
    [[nodiscard]] bool fully_shared() const {
        std::int64_t shared = 0;
        for (const Process& process : processes_) {
            if (process.alive) shared += process.lease.summary().at(limit_name).share.slots;
        }
        for (const auto& [member, row] : tables_.rows) {
            if (!processes_[member - 1].alive && row.entry.revoked && row.entry.grants.contains(limit_name)) {
                shared += greater(row.report.limits.at(limit_name).claims.at(everyone).share.floor,
                                  row.entry.grants.at(limit_name).at(everyone).share.floor)
                              .slots;
            }
        }
        return shared == most_;
    }

    Random random_;
    Sabotage sabotage_;
    bool limits_rate_ = false;  // or else concurrency
    bool keyed_ = false;
    std::uint32_t most_ = 0;  // slots, or the burst
    RateJudge judge_;

    TimePoint now_ = start;
    std::multimap<TimePoint, Action> events_;
    FleetTables tables_;
    std::deque<Process> processes_;
    std::vector<Process*> current_;  // by replica
    std::vector<TimePoint> at_upstream_;
    TimePoint store_down_until_;
    TimePoint faults_end_;
    bool recovered_ = false;
    std::string verdict_;
};

}  // namespace
}  // namespace faults

std::string run_fleet_faults(std::uint64_t seed, Sabotage sabotage) {
    return faults::Schedule(seed, sabotage).run();
}

}  // namespace stopbank::plan
