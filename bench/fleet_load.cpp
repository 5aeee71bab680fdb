// Simulated replicas, for bench/fleet. Each runs a gateway's own lease and statements, and all share a few
// connections. Their demand keeps changing, so shares keep moving.
//
// usage: fleet_load STORE REPLICAS SECONDS. Prints a line once all have a share, and figures at the end.

#include <atomic>
#include <deque>
#include <thread>

#include <fmt/core.h>

#include "fleet/link.hpp"
#include "net/loop.hpp"
#include "stopbank/random.hpp"

namespace {

using namespace stopbank;
using namespace std::chrono_literals;

constexpr std::size_t connections = 20;
constexpr Duration longest_start = 30s;

class Wandering final : public policy::Meter {
public:
    explicit Wandering(std::uint64_t seed) : random_(seed) {}

    policy::ByLine<std::int64_t> enforce(const policy::ByLine<Portion>& portions,
                                         TimePoint /*now*/) override {
        share_ = portions.at(policy::everyone).amount.slots;
        return {};
    }
    policy::ByLine<policy::Usage> read(TimePoint /*now*/) override {
        if (random_.below(8) == 0) demand_ = random_.below(12);
        return {{policy::everyone, {.used = {std::min(share_, demand_)}, .demand = {demand_}}}};
    }

private:
    Random random_;
    std::int64_t share_ = 0;
    std::int64_t demand_ = 0;
};

struct Replica {
    std::shared_ptr<policy::Lease> lease;
    fleet::Link link;
    TimePoint due;
};

struct Tally {
    std::atomic<bool> stopping = false;
    std::atomic<int> renewals = 0;
    std::atomic<int> lapses = 0;
};

void drive(const std::string& store, std::deque<Replica>& replicas, std::size_t first, Tally& tally) {
    const auto database = store::open(store);
    replicas[first].link.open(*database);
    while (!tally.stopping) {
        Replica* next = &replicas[first];
        for (std::size_t index = first; index < replicas.size(); index += connections) {
            if (replicas[index].due < next->due) next = &replicas[index];
        }
        std::this_thread::sleep_until(next->due);
        if (next->lease->state(net::read_clock()) == policy::Lease::State::cut_off) ++tally.lapses;
        next->link.renew(*database);
        ++tally.renewals;
        next->due = net::read_clock() + next->lease->pause();
    }
}

}  // namespace

int main(int count, char** words) {
    if (count != 4) return 2;
    const std::string store = words[1];
    const int size = std::stoi(words[2]);
    const int seconds = std::stoi(words[3]);

    std::deque<Replica> replicas;
    const TimePoint start = net::read_clock();
    for (int index = 0; index < size; ++index) {
        const auto lease = std::make_shared<policy::Lease>();
        const policy::Lease::Limit limit{{.total = {std::int64_t{5} * size}, .settle = 10s},
                                         std::make_shared<Wandering>(index)};
        lease->configure({.name = "bench", .replica = fmt::format("replica-{}", index)},
                         {{"budget database", limit}}, start);
        replicas.push_back({lease, fleet::Link("bench", lease), start + index * 750ms / size});
    }
    Tally tally;
    std::vector<std::jthread> threads;
    for (std::size_t first = 0; first < std::min(connections, replicas.size()); ++first)
        threads.emplace_back([&, first] { drive(store, replicas, first, tally); });

    const auto all_ready = [&] {
        return std::ranges::all_of(replicas, [](auto& one) { return one.lease->ready(); });
    };
    while (!all_ready() && net::read_clock() < start + longest_start) std::this_thread::sleep_for(100ms);
    fmt::print("{}\n", all_ready() ? "ready" : "not ready");
    (void)std::fflush(stdout);
    tally.renewals = tally.lapses = 0;
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
    fmt::print("{} {}\n", tally.renewals / seconds, tally.lapses.load());
    (void)std::fflush(stdout);
    tally.stopping = true;
}
