// Real threads against one Policy. The clock stands still, so nothing times out: a lost wake-up leaves a
// call waiting for ever, which the test reports.

#include <algorithm>
#include <atomic>
#include <barrier>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>

#include "rig.hpp"

namespace stopbank::test {
namespace {

constexpr TimePoint frozen{1h};
constexpr int workers = 4;
constexpr int calls_each = 10'000;

// What the upstreams themselves would count.
struct Peak {
    std::atomic<int> now = 0;
    std::atomic<int> most = 0;

    void add(int change) {
        const int value = now += change;
        for (int seen = most; value > seen && !most.compare_exchange_weak(seen, value);) {
        }
    }
};

struct World {
    World() {
        settings.budgets = {{"database", 4}};
        settings.upstreams = {{.name = "one", .max_concurrency = 5, .queue = {.max_requests = 12}},
                              {.name = "two", .max_concurrency = 3, .budgets = {"database"}}};
        settings.routes = {
            {.name = "plain", .upstream = "one"},
            {.name = "bulkhead", .upstream = "one", .max_concurrency = 2},
            {.name = "budgeted", .upstream = "one", .priority = Priority::bulk, .budgets = {"database"}},
            {.name = "other", .upstream = "two"}};
        for (RouteSettings& route : settings.routes) route.retry.attempts = 1;
        reload();
    }

    std::shared_ptr<Policy> current() {
        const std::lock_guard lock(mutex);
        return policy;
    }

    void reload() {
        const std::lock_guard lock(mutex);
        policy = std::make_shared<Policy>(settings, frozen, policy.get());
        for (std::size_t index = 0; index < 2; ++index) {
            policy->upstream(index)->set_endpoints({{"a"}, {"b"}, {std::to_string(++reloads)}}, frozen);
            EXPECT_LE(policy->upstream(index)->status(frozen).slots, 5U);
        }
    }

    void count(std::size_t route, int change) {
        (route == 3 ? two : one).add(change);
        if (route == 1) bulkhead.add(change);
        if (route >= 2) database.add(change);
    }

    PolicySettings settings;
    std::mutex mutex;
    std::shared_ptr<Policy> policy;
    int reloads = 0;
    Peak one, two, bulkhead, database;
    std::atomic<int> relayed = 0;
};

class Worker {
public:
    Worker(World& world, std::uint64_t seed) : world_(world), random_(seed), lane_(seed, [this] { wake(); }) {
        for (int index = 0; index < 8; ++index) clients_.emplace_back(*this);
    }

    void run() {
        for (bool busy = true; busy;) {
            for (Client& client : clients_) client.act();
            lane_.run(frozen);
            const auto any = [&](Client::State state) {
                return std::ranges::contains(clients_, state, &Client::state);
            };
            const bool can_act = any(Client::State::flying) || (left_ > 0 && any(Client::State::idle));
            busy = can_act || any(Client::State::waiting);
            if (busy && !can_act) ASSERT_TRUE(sleep()) << "a wake-up was lost";
        }
    }

private:
    struct Client final : Call::Owner {
        enum class State : std::uint8_t { idle, waiting, flying };

        explicit Client(Worker& owner) : worker(owner) {}

        void act() {
            const std::uint32_t dice = worker.random_.below(100);
            if (state == State::idle) return begin();
            if (state == State::waiting && dice >= 5) return;
            if (state == State::flying) worker.world_.count(route, -1);
            if (dice < 2) {
                call.reset();
                state = State::idle;
                return;
            }
            if (dice < 5) {
                call->cancel(frozen);
            } else {
                call->on_reply(0, {.status = dice < 10 ? 503U : 200U}, frozen);
            }
            on_call_ready();
        }

        void begin() {
            if (worker.left_ == 0) return;
            if (--worker.left_ % 500 == 0) worker.world_.reload();
            if (!call) call.emplace(worker.lane_, *this);
            policy = worker.world_.current();
            route = worker.random_.below(4);
            const std::string_view tenant = std::string_view("abc").substr(worker.random_.below(3));
            if (call->begin(policy->route(route), {.tenant = tenant, .bytes = 10}, frozen)) on_call_ready();
        }

        void on_call_ready() override {
            Step step = call->next(frozen);
            for (; step.kind == Step::Kind::abandon; step = call->next(frozen))
                std::ignore = call->take_permit(step.track);
            state = step.kind == Step::Kind::wait ? State::waiting : State::idle;
            if (step.kind == Step::Kind::send) {
                state = State::flying;
                worker.world_.count(route, 1);
                call->on_sent(step.track);
            } else if (step.kind == Step::Kind::relay) {
                ++worker.world_.relayed;
                std::ignore = call->take_permit(step.track);
            }
        }

        Worker& worker;
        std::shared_ptr<Policy> policy;
        std::optional<Call> call;
        std::size_t route = 0;
        State state = State::idle;
    };

    void wake() {
        const std::lock_guard lock(mutex_);
        woken_ = true;
        signal_.notify_one();
    }

    bool sleep() {
        std::unique_lock lock(mutex_);
        return signal_.wait_for(lock, 30s, [&] { return std::exchange(woken_, false); });
    }

    World& world_;
    Random random_;
    std::mutex mutex_;
    std::condition_variable signal_;
    bool woken_ = false;
    Lane lane_;
    std::deque<Client> clients_;
    int left_ = calls_each;
};

void on_every_thread(const std::function<void(int)>& work) {
    std::barrier start(workers);
    std::vector<std::jthread> threads;
    for (int index = 0; index < workers; ++index) {
        threads.emplace_back([&, index] {
            start.arrive_and_wait();
            work(index);
        });
    }
}

TEST(Threads, NoMaxIsExceededNoWaiterIsForgottenAndEveryGaugeReturnsToZero) {
    World world;
    on_every_thread([&](int index) { Worker(world, index).run(); });

    EXPECT_GT(world.relayed, calls_each / 10);
    EXPECT_EQ(world.one.most, 5);
    EXPECT_EQ(world.two.most, 3);
    EXPECT_EQ(world.bulkhead.most, 2);
    EXPECT_EQ(world.database.most, 4);
    for (std::size_t index = 0; index < 2; ++index) {
        const UpstreamStatus left = world.policy->upstream(index)->status(frozen);
        EXPECT_EQ(left.queued_bytes + left.slots + left.awaiting_reply + left.queued, 0U);
        for (const EndpointStatus& endpoint : left.endpoints) EXPECT_EQ(endpoint.outstanding, 0U);
    }
    EXPECT_EQ(world.policy->route(1).status(frozen).slots + world.policy->budgets()[0].slots, 0U);
}

struct Nobody final : Call::Owner {
    void on_call_ready() override {}
};

// How many of a crowd from every thread get past `begin`, while none of them ends.
int admitted(const Route& route, TimePoint now) {
    std::atomic<int> total = 0;
    std::barrier all_begun(workers);
    on_every_thread([&](int index) {
        Nobody nobody;
        Lane lane(index, [] {});
        std::deque<Call> calls;
        for (int made = 0; made < 1000; ++made)
            total += calls.emplace_back(lane, nobody).begin(route, {.tenant = "anyone"}, now) ? 1 : 0;
        all_begun.arrive_and_wait();
    });
    return total;
}

TEST(Threads, RateLimitsAndProbesAreExact) {
    Rig rig;
    rig.route().breaker = ThresholdBreaker{.min_calls = 1, .open_for = 1s, .probes = 7};
    rig.add_route("whole").rate_limits = {{.count = 1234}};
    rig.add_route("each").rate_limits = {{.count = 2345, .per = RateLimitSettings::Per::tenant}};
    rig.always(answer(500));
    rig.start();
    rig.complete();
    rig.run_for(1s);
    EXPECT_EQ(admitted(rig.policy->route(0), rig.now), 7);
    EXPECT_EQ(admitted(rig.policy->route(1), rig.now), 1234);
    EXPECT_EQ(admitted(rig.policy->route(2), rig.now), 2345);
}

}  // namespace
}  // namespace stopbank::test
