#include <gtest/gtest.h>

#include "policy/fleet_allocation.hpp"
#include "policy/fleet_division.hpp"
#include "policy/fleet_rate.hpp"
#include "stopbank/random.hpp"

namespace stopbank::policy {
namespace {

using namespace std::chrono_literals;

std::vector<std::int64_t> slots(std::int64_t total, const std::vector<Want>& wants) {
    std::vector<std::int64_t> all;
    for (const Amount share : divide({total}, wants)) all.push_back(share.slots);
    return all;
}

TEST(FleetDivision, GivesOneEachAndThenFollowsDemand) {
    EXPECT_EQ(slots(9, {{}, {}, {}}), (std::vector<std::int64_t>{3, 3, 3}));
    EXPECT_EQ(slots(9, {{{50}}, {}, {}}), (std::vector<std::int64_t>{7, 1, 1}));
    EXPECT_EQ(slots(10, {{{50}}, {{2}}, {{9}}}), (std::vector<std::int64_t>{4, 2, 4}));
}

TEST(FleetDivision, AScarceSlotGoesToTheLongestWaitOnceItsTurnIsOver) {
    EXPECT_EQ(slots(1, {{{1}, {1}, 1s}, {{1}, {}, 5s}, {{1}, {}, 9s}}), (std::vector<std::int64_t>{1, 0, 0}));
    EXPECT_EQ(slots(1, {{{1}, {1}, 2s}, {{1}, {}, 5s}, {{1}, {}, 9s}}), (std::vector<std::int64_t>{0, 0, 1}));
}

TEST(FleetDivision, HandsOutAllOfTheSlotsAndNoMoreThanTheRate) {
    Random random(1);
    for (int round = 0; round < 2000; ++round) {
        const Amount total{random.below(40), random.below(1'000'000)};
        std::vector<Want> wants(1 + random.below(12));
        for (Want& want : wants) {
            want = {{random.below(2) * std::int64_t{random.below(20)}, random.below(500'000)},
                    {random.below(5), random.below(200'000)}};
        }
        Amount sum;
        for (const Amount share : divide(total, wants)) {
            sum = sum + share;
            ASSERT_GE(share.slots, total.slots >= std::ssize(wants) ? 1 : 0);
        }
        ASSERT_EQ(sum.slots, total.slots);
        ASSERT_LE(sum.rate, total.rate);
    }
}

// Replicas with one rate limit, and a store that never fails.
class RateFleet {
public:
    RateFleet(std::size_t size, double per_second, std::int64_t burst, bool keyed)
        : settings_{.count = per_second}, leases_(size), reading_{.rows = std::vector<Row>(size)} {
        const Terms terms{{burst, to_rate_units(per_second)}, 0, longest_promise, keyed};
        for (std::size_t index = 0; index < size; ++index) {
            rates_.push_back(std::make_shared<FleetRate>());
            rates_.back()->configure(terms);
            leases_[index].configure({.replica = std::to_string(index)}, {{"rate", {terms, rates_.back()}}},
                                     now_);
            reading_.rows[index].member = static_cast<MemberId>(index);
        }
        for (int step = 0; step < 1000; ++step) tick();
    }

    // One millisecond.
    void tick() {
        now_ += 1ms;
        const auto turn = static_cast<std::size_t>(now_.time_since_epoch() / 1ms % 125);
        for (std::size_t index = 0; index < leases_.size(); ++index) {
            if (index * 124 / leases_.size() != turn) continue;
            reading_.rows[index].report = leases_[index].report(now_);
            leases_[index].on_answer(reading_.rows[index].entry, now_);
        }
        if (turn != 124) return;
        ++reading_.round;
        Plan plan = allocator_.plan(reading_, now_, now_);
        reading_.pools = plan.pools;
        for (auto& [member, entry] : plan.changed) reading_.rows[member].entry = std::move(entry);
    }

    bool take(std::size_t replica, LineKey tenant = 1) {
        return rates_[replica]->take(settings_, tenant, false, 1s, now_).granted;
    }
    [[nodiscard]] const std::vector<Row>& rows() const { return reading_.rows; }

private:
    RateLimitSettings settings_;
    TimePoint now_ = TimePoint(1h);
    std::vector<Lease> leases_;
    std::vector<std::shared_ptr<FleetRate>> rates_;
    Allocator allocator_;
    Reading reading_;
};

TEST(FleetRate, SkewedTrafficGetsTheWholeRate) {
    for (const bool keyed : {false, true}) {
        for (const std::int64_t burst : {20, 200}) {
            RateFleet fleet(20, 200, burst, keyed);
            Random random(1);
            int passed = 0;
            for (int step = 0; step < 10'000; ++step) {
                fleet.tick();
                if (random.below(2) == 0)
                    passed += fleet.take(random.below(5) == 0 ? random.below(20) : 0) ? 1 : 0;
            }
            // With one token each, quiet replicas cannot save up for uneven arrivals.
            EXPECT_GE(passed, burst == 20 ? 1750 : 1900) << burst << " " << keyed;
            EXPECT_LE(passed, 2000 + burst + 20) << "with what is promised for the next 100 ms";
        }
    }
}

TEST(FleetRate, ASlowLimitStartsWithItsWholeBurst) {
    RateFleet fleet(4, 100.0 / 3600, 100, false);
    int passed = 0;
    for (int step = 0; step < 20'000; ++step) {
        fleet.tick();
        if (step % 100 == 0) passed += fleet.take(step / 100 % 4) ? 1 : 0;
    }
    EXPECT_EQ(passed, 100);
}

TEST(FleetRate, RowsStayBoundedAndEmptyAgainAfterManyTenants) {
    RateFleet fleet(3, 10, 6, true);
    Random random(1);
    for (int step = 0; step < 1500; ++step) {
        fleet.tick();
        const LineKey tenant = 1 + random.below(100'000);
        for (int call = 0; call < 3; ++call) fleet.take(step % 3, tenant);
        for (const Row& row : fleet.rows())
            ASSERT_LE(row.report.limits.at("rate").claims.size(), 1 + 256 + 128);
    }
    for (int step = 0; step < 10'000; ++step) fleet.tick();
    for (const Row& row : fleet.rows()) EXPECT_EQ(row.report.limits.at("rate").claims.size(), 1);
}

}  // namespace
}  // namespace stopbank::policy
