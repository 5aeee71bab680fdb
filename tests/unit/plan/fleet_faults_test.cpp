#include "plan/fleet_faults.hpp"

#include <gtest/gtest.h>

namespace stopbank::plan {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr std::uint64_t schedules = 500;
#else
constexpr std::uint64_t schedules = 10'000;
#endif

std::string first_failure(Sabotage sabotage) {
    for (std::uint64_t seed = 0; seed < schedules; ++seed) {
        const std::string verdict = run_fleet_faults(seed, sabotage);
        if (!verdict.empty()) return verdict + ", with seed " + std::to_string(seed);
    }
    return {};
}

TEST(FleetFaults, TheBoundsHoldAndTheFleetRecovers) {
    EXPECT_EQ(first_failure(Sabotage::none), "");
}

TEST(FleetFaults, EachSabotageBreaksABound) {
    for (const Sabotage sabotage : {Sabotage::hidden_use, Sabotage::late_plans, Sabotage::short_linger,
                                    Sabotage::fast_clock, Sabotage::minted_tokens}) {
        EXPECT_TRUE(first_failure(sabotage).starts_with("more ")) << static_cast<int>(sabotage);
    }
}

}  // namespace
}  // namespace stopbank::plan
