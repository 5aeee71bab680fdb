#include "plan/troubles.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "stopbank/random.hpp"

namespace stopbank::plan {
namespace {

constexpr int onset = 4;
constexpr int relief = 16;

// Draws a healthy service, then lets a kind of trouble add its traffic and faults.
// Loads are shares of the healthy capacity, and times are steps.
class Draft {
public:
    // `slowest` is the multiple of the service time that the deadline must allow for.
    Draft(Random& random, double slowest, std::uint32_t min_instances) : random_(random) {
        const double service_s = log_uniform(100e-6, 10 / slowest);
        // From 10 to 100,000 requests a second. The ceilings on workers and length keep a run short.
        const double workers = log_uniform(std::max(2.0, 10 * service_s), std::min(2000.0, 1e5 * service_s));
        draw_instances(service_s, workers, min_instances);
        const double by_habit_s = std::min(log_uniform(0.05, 1), 5000 / capacity_);
        const double deadline_s = std::max(
            {service_s * std::sqrt(slowest) * log_uniform(6, 60), 4 * service_s * slowest, by_habit_s});
        const double length_s = std::max({100 * service_s, 50 * service_s * slowest, 5 * deadline_s,
                                          std::min(20 * deadline_s, 60'000 / capacity_), 400 / capacity_});
        deadline_ = from_seconds(deadline_s);
        scenario_.step = from_seconds(length_s / trouble_steps);
        scenario_.length = scenario_.step * trouble_steps;
        if (chance(0.2)) {
            scenario_.replicas = static_cast<std::uint32_t>(std::clamp(workers / 4, 1.0, log_uniform(2, 9)));
        }
    }

    double uniform(double low, double high) { return random_.between(low, high); }
    double log_uniform(double low, double high) { return low * std::pow(high / low, random_.fraction()); }
    [[nodiscard]] double calm() const { return calm_; }
    [[nodiscard]] double overload() const { return overload_; }
    [[nodiscard]] Duration deadline() const { return deadline_; }
    [[nodiscard]] std::size_t instances() const { return service_.instances.size(); }

    Stream& steady(double load, double cost = 1) {
        return scenario_.streams.emplace_back(Stream{
            .route = "api", .rate = {{{}, load * capacity_ / cost}}, .cost = cost, .timeout = deadline_});
    }

    void set_load(Stream& stream, double from, double load) const {
        const From<double> entry{time(from), load * capacity_ / stream.cost};
        if (entry.at == stream.rate.back().at) stream.rate.pop_back();
        stream.rate.push_back(entry);
    }

    Stream& surge(double before, double peak, double cost = 1, double from = onset) {
        Stream& stream = steady(before, cost);
        set_load(stream, from, peak);
        set_load(stream, relief, before);
        return stream;
    }

    void small_tenants(double load) {
        const std::uint32_t count = 2 + random_.below(7);
        for (std::uint32_t i = 0; i < count; ++i) steady(load / count).tenant = "small" + std::to_string(i);
    }

    // From `from` on, the first `count` instances have their first health as `edit` leaves it.
    template <typename Edit>
    void change(double from, std::size_t count, Edit edit) {
        for (std::size_t i = 0; i < count; ++i) {
            Health health = service_.instances[i].front().value;
            edit(health);
            service_.instances[i].push_back({time(from), health});
        }
    }

    template <typename Edit>
    void fault(std::size_t count, Edit edit, double until = relief) {
        change(onset, count, edit);
        change(until, count, [](Health&) {});
    }

    // Up to a third of the instances.
    std::size_t a_few() { return 1 + random_.below(static_cast<std::uint32_t>(instances() / 3)); }

    void finish(Trouble& trouble) && {
        trouble.settings.upstreams = {{.name = service_.upstream}};
        for (const char* name : {"api", "slow", "bulk"}) {
            trouble.settings.routes.push_back(
                {.name = name, .upstream = service_.upstream, .deadline = deadline_});
        }
        trouble.settings.routes.back().priority = Priority::bulk;
        scenario_.services = {std::move(service_)};
        trouble.scenario = std::move(scenario_);
    }

private:
    bool chance(double probability) { return random_.fraction() < probability; }
    [[nodiscard]] Duration time(double steps) const {
        return from_seconds(to_seconds(scenario_.step) * steps);
    }

    void draw_instances(double service_s, double workers, std::uint32_t min_instances) {
        const double count = std::max<double>(min_instances, std::floor(log_uniform(1, workers / 2 + 1)));
        const bool unequal = chance(0.25);
        Health health{.spread = log_uniform(0.15, 1.5), .contention = chance(0.7) ? uniform(0.02, 0.25) : 0};
        if (chance(0.2)) service_.discipline = Discipline::share;
        const bool bounded = chance(0.1);
        while (static_cast<double>(instances()) < count) {
            const double size = workers / count * (unequal ? log_uniform(0.7, 1.4) : 1);
            health.workers = static_cast<std::uint32_t>(std::max(2.0, std::round(size)));
            health.service_time = from_seconds(service_s * (unequal ? log_uniform(0.7, 1.4) : 1));
            if (bounded) health.max_waiting = 10 + 4 * health.workers;
            capacity_ += health.capacity();
            service_.instances.push_back({{{}, health}});
        }
    }

    Random& random_;
    double calm_ = uniform(0.3, 0.7);
    double overload_ = log_uniform(1.3, 5);
    Service service_{.upstream = "service"};
    Scenario scenario_;
    double capacity_ = 0;
    Duration deadline_{};
};

auto slower_by(double factor) {
    return [factor](Health& health) {
        health.service_time = from_seconds(to_seconds(health.service_time) * factor);
    };
}

auto workers_times(double factor) {
    return [factor](Health& health) {
        health.workers = static_cast<std::uint32_t>(std::max(1.0, std::round(health.workers * factor)));
    };
}

auto in_mode(Mode mode) {
    return [mode](Health& health) { health.mode = mode; };
}

// Calls `at(step, progress)` as progress goes from 0 to 1 over the time of the trouble.
template <typename At>
void gradually(At at) {
    constexpr int stages = 24;
    for (int stage = 0; stage < stages; ++stage) {
        at(onset + (relief - onset) * stage / double{stages}, (stage + 1) / double{stages});
    }
}

void slow_down_gradually(Draft& draft, double factor) {
    gradually([&](double step, double progress) {
        draft.change(step, draft.instances(), slower_by(std::pow(factor, progress)));
    });
    draft.change(relief, draft.instances(), slower_by(1));
}

struct Kind {
    std::string_view name;
    void (*shape)(Draft& draft, double slowest);
    double max_slowest = 1;  // its slowest calls take from 2 to this many times the usual; 1 if none do
    bool has_room = false;
    std::uint32_t min_instances = 1;
};

constexpr auto kinds = std::to_array<Kind>({
    {"calm", [](Draft& d, double) { d.steady(d.calm()); }, 1, true},
    {"spike with room", [](Draft& d, double) { d.surge(d.log_uniform(0.02, 0.2), d.calm()); }, 1, true},
    {"slower with room",
     [](Draft& d, double slowest) {
         d.steady(d.calm() / slowest);
         d.fault(d.instances(), slower_by(slowest));
     },
     20, true},
    {"drift with room",
     [](Draft& d, double slowest) {
         d.steady(d.calm() / slowest);
         slow_down_gradually(d, slowest);
     },
     10, true},
    {"two routes with room",
     [](Draft& d, double slowest) {
         d.steady(d.calm() / 2);
         d.surge(0.01, d.calm() / 2, slowest).route = "slow";
     },
     50, true},
    {"flood", [](Draft& d, double) { d.surge(d.calm(), d.overload()); }},
    {"cold flood", [](Draft& d, double) { d.surge(d.calm(), d.overload(), 1, 0); }},
    {"rising flood",
     [](Draft& d, double) {
         const double calm = d.calm();
         const double peak = d.overload();
         Stream& stream = d.steady(calm);
         gradually([&](double step, double progress) {
             d.set_load(stream, step, std::lerp(calm, peak, progress));
         });
         d.set_load(stream, relief, calm);
     }},
    {"slower and full",
     [](Draft& d, double slowest) {
         d.steady(std::min(0.75, d.overload() / slowest));
         d.fault(d.instances(), slower_by(slowest));
     },
     20},
    {"drift until full",
     [](Draft& d, double slowest) {
         d.steady(std::min(0.75, d.overload() / slowest));
         slow_down_gradually(d, slowest);
     },
     10},
    {"slower in a flood",
     [](Draft& d, double slowest) {
         d.surge(d.calm(), d.overload(), 1, 0);
         d.fault(d.instances(), slower_by(slowest), (onset + relief) / 2.0);
     },
     4},
    {"brownout",
     [](Draft& d, double) {
         d.steady(d.uniform(0.6, 0.8));
         d.fault(d.instances(), workers_times(d.uniform(0.15, 0.5)));
     }},
    {"scale-up",
     [](Draft& d, double) {
         d.surge(d.calm(), d.overload(), 1, 0);
         d.change(onset, d.instances(), workers_times(d.log_uniform(1.5, 5)));
     }},
    {"noisy tenant",
     [](Draft& d, double) {
         d.small_tenants(d.calm());
         d.surge(0.1, d.overload()).tenant = "noisy";
     }},
    {"heavy tenant",
     [](Draft& d, double slowest) {
         d.small_tenants(d.calm());
         d.surge(0.1, d.overload(), slowest).tenant = "heavy";
     },
     15},
    {"bulk flood",
     [](Draft& d, double slowest) {
         d.steady(d.calm());
         d.surge(0.1, d.overload(), slowest).route = "bulk";
     },
     8},
    {"two routes in a flood",
     [](Draft& d, double slowest) {
         d.surge(d.calm() / 2, d.overload() / 2);
         d.surge(d.calm() / 2, d.overload() / 2, slowest).route = "slow";
     },
     20},
    {"short deadlines",
     [](Draft& d, double) {
         d.surge(0.1, 0.4);
         d.surge(d.calm(), d.overload()).timeout = d.deadline() / 2;
     }},
    {"stall and retries",
     [](Draft& d, double) {
         d.steady(d.uniform(0.5, 0.8)).tries = 3;
         d.fault(d.instances(), in_mode(Mode::stalled), onset + d.uniform(1, 4));
     }},
    {"outage",
     [](Draft& d, double) {
         d.steady(d.calm());
         d.fault(d.instances(), in_mode(Mode::down), onset + d.uniform(1, 4));
     }},
    {"flaky",
     [](Draft& d, double) {
         d.surge(d.calm(), d.log_uniform(0.5, 3));
         d.fault(d.instances(), [rate = d.uniform(0.02, 0.15)](Health& health) { health.error_rate = rate; });
     }},
    {"dead instances",
     [](Draft& d, double) {
         d.steady(d.uniform(0.3, 0.8));
         d.fault(d.a_few(), in_mode(Mode::down));
     },
     1, false, 3},
    {"hung instances",
     [](Draft& d, double) {
         d.steady(d.uniform(0.3, 0.8));
         d.fault(d.a_few(), in_mode(Mode::hung));
     },
     1, false, 3},
    {"slow instances",
     [](Draft& d, double) {
         d.steady(d.uniform(0.3, 0.8));
         const std::size_t count = d.a_few();
         d.fault(count, slower_by(d.log_uniform(3, 30)));
     },
     1, false, 3},
});

}  // namespace

Trouble draw_trouble(std::uint64_t seed) {
    const Kind& kind = kinds[seed % kinds.size()];
    Random random(Random(seed).next());
    const double slowest = kind.max_slowest > 1 ? 2 * std::pow(kind.max_slowest / 2, random.fraction()) : 1;
    Draft draft(random, slowest, kind.min_instances);
    kind.shape(draft, slowest);
    Trouble trouble{.kind = kind.name, .has_room = kind.has_room};
    std::move(draft).finish(trouble);
    return trouble;
}

}  // namespace stopbank::plan
