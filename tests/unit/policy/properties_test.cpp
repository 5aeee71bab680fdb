// Random settings, traffic and faults, one run for each seed. The promises hold in all of them.

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "rig.hpp"

namespace stopbank::test {
namespace {

class Chaos : public Rig {
public:
    explicit Chaos(std::uint64_t seed) : random_(seed) {
        draw_settings();
        service = [this](const Caller& caller, auto&) { return draw_act(caller); };
        start(1 + static_cast<int>(random_.below(12)));
    }

    void play() {
        for (int index = 0; index < 300; ++index) {
            calls.push_back(&call({.route = random_.below(2),
                                   .tenant = std::to_string(random_.below(4)),
                                   .timeout = chance(0.2) ? std::optional(up_to(400ms)) : std::nullopt,
                                   .safe = chance(0.6),
                                   .already_retried = chance(0.1),
                                   .bytes = random_.below(300),
                                   .background = chance(0.15)}));
            Caller& any = *calls[calls.size() - 1 - random_.below(std::min(index + 1, 20))];
            if (any.outcome.empty() && chance(0.1)) any.hang_up();
            if (any.outcome.empty() && chance(0.05)) any.call.forbid_resend();
            if (any.outcome.empty() && chance(0.03)) any.call.on_streaming(now);
            if (chance(0.01)) reload();
            if (chance(0.01)) trouble_ = random_.fraction();
            run_for(up_to(20ms));
            ASSERT_LE(status().slots, upstream().max_concurrency.value_or(1000));
            ASSERT_LE(status().queued, 2 * upstream().queue.max_requests);
            ASSERT_LE(policy->budgets()[0].slots, settings.budgets[0].max_concurrency.value_or(1000));
        }
        run_for(2s);
    }

    Callers calls;

    // Attempts that the upstream may have carried out, and those of them whose connection broke.
    std::map<const Caller*, int> executions;
    std::map<const Caller*, int> resets;

private:
    bool chance(double probability) { return random_.fraction() < probability; }
    Duration up_to(Duration most) { return from_seconds(random_.between(0, to_seconds(most))); }
    std::optional<std::uint32_t> some_max() {
        return chance(0.5) ? std::optional(1 + random_.below(8)) : std::nullopt;
    }

    void draw_settings() {
        settings.budgets = {{"shared", some_max()}};
        if (chance(0.3)) settings.budgets[0].rate_limits = {{.count = 50, .burst = 5, .wait = chance(0.5)}};
        upstream().adaptive = chance(0.5);
        upstream().max_concurrency = some_max();
        upstream().linger = up_to(2s);
        upstream().queue = {.max_requests = random_.below(20), .max_bytes = 2000};
        if (chance(0.3)) upstream().unprocessed = status_set({429});
        add_route("second").budgets = {"shared"};
        for (RouteSettings& each : settings.routes) {
            each.priority = static_cast<Priority>(random_.below(3));
            each.max_concurrency = some_max();
            each.retry.attempts = 1 + random_.below(4);
            if (chance(0.3)) each.attempt_timeout = 50ms + up_to(300ms);
            if (chance(0.3))
                each.hedge = HedgeSettings{chance(0.5) ? std::optional(up_to(100ms)) : std::nullopt};
            if (chance(0.3)) each.rate_limits = {{.count = 40, .burst = 3, .wait = chance(0.5)}};
            if (chance(0.3))
                each.breaker = ThresholdBreaker{.window = 10U, .min_calls = 5, .open_for = 200ms};
        }
        settings.routes[1].idempotent = true;
    }

    Act draw_act(const Caller& caller) {
        Act act = answer(200, up_to(60ms));
        if (chance(trouble_)) {
            const std::uint32_t kind = random_.below(9);
            if (kind < 5) act.failure = static_cast<Failure>(kind);
            if (kind == 5) act.after = chance(0.5) ? hang.after : up_to(2s);
            if (kind == 6) act.reply = {429, up_to(300ms)};
            if (kind > 6) act.reply = {kind == 7 ? 500U : 503U};
        }
        const bool broke = act.failure == Failure::reset || act.failure == Failure::stale;
        if (broke || (!act.failure && act.reply.status != 429)) ++executions[&caller];
        if (broke) ++resets[&caller];
        return act;
    }

    Random random_;
    double trouble_ = 0.3;
};

void expect_honest(Chaos& chaos, const Caller& caller) {
    static const std::set<std::string> nothing_was_done = {"overloaded", "queue_full", "breaker_open",
                                                           "no_endpoints", "rate_limited"};
    ASSERT_NE(caller.outcome, "");
    const Duration allowed =
        std::min<Duration>(1s, caller.ask.timeout.value_or(1s)) * (caller.ask.background ? 2 : 1);
    EXPECT_LE(caller.took(), allowed);
    for (const Sent& sent : caller.sent) {
        EXPECT_LE(sent.dispatch.due, caller.began + allowed);
        EXPECT_GT(sent.dispatch.due, sent.at);
    }
    const int executions = chaos.executions[&caller];
    if (nothing_was_done.contains(caller.outcome)) EXPECT_EQ(executions, 0);
    if (caller.ask.safe) {
        EXPECT_NE(caller.outcome, "outcome_unknown");
        return;
    }
    if (caller.ask.route == 0) EXPECT_LE(executions, 1);
    const bool relayed = std::isdigit(caller.outcome[0]) != 0;
    if (!relayed && chaos.resets[&caller] > 0) EXPECT_EQ(caller.outcome, "outcome_unknown");
}

TEST(AnySettingsAndFaults, EveryCallEndsInTimeAndHonestlyAndServiceRecovers) {
    for (std::uint64_t seed = 1; seed <= 150 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Chaos chaos(seed);
        chaos.play();
        for (const Caller* caller : chaos.calls) expect_honest(chaos, *caller);

        chaos.always(answer(200, 5ms));
        for (std::size_t route = 0; route < 2; ++route)
            chaos.traffic(50, 100ms, {.route = route, .tenant = "0"});
        for (std::size_t route = 0; route < 2; ++route) {
            EXPECT_EQ(count(chaos.traffic(20, 100ms, {.route = route, .tenant = "0"}), "200"), 20);
        }
        EXPECT_EQ(chaos.status().slots, 0U);
    }
}

TEST(AnySettingsAndFaults, ASeedReplays) {
    const auto story = [] {
        Chaos chaos(7);
        chaos.play();
        std::vector<std::pair<std::string, TimePoint>> ends;
        for (const Caller* caller : chaos.calls) ends.emplace_back(caller->outcome, caller->ended);
        return ends;
    };
    EXPECT_EQ(story(), story());
}

}  // namespace
}  // namespace stopbank::test
