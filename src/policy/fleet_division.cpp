#include "policy/fleet_division.hpp"

#include <tuple>

namespace stopbank::policy {
namespace {

using namespace std::chrono_literals;

// A handover leaves a slot idle for about a third of a second. A rate idles with it, so its turns are longer.
constexpr Duration slot_turn = 1500ms;
constexpr Duration rate_turn = 4s;
// The part of a rate that is spread evenly whatever the demand, so that no replica is left with none.
constexpr double even_part = 0.01;

// Raises the lowest shares together, each no higher than its cap, until the slots are gone.
template <typename Cap>
void fill(std::vector<Amount>& shares, std::int64_t total, std::span<const Want> wants, Cap cap) {
    const auto at_level = [&](std::size_t index, std::int64_t level) {
        return std::max(shares[index].slots, std::min(cap(wants[index]), level));
    };
    const auto left_at = [&](std::int64_t level) {
        std::int64_t left = total;
        for (std::size_t index = 0; index < shares.size(); ++index) left -= at_level(index, level);
        return left;
    };
    std::int64_t level = 0;
    for (std::int64_t high = total; level < high;) {
        const std::int64_t middle = high - (high - level) / 2;
        left_at(middle) >= 0 ? level = middle : high = middle - 1;
    }
    std::int64_t left = left_at(level);
    for (std::size_t index = 0; index < shares.size(); ++index) shares[index].slots = at_level(index, level);
    // The odd ones stay where they are, if they can.
    for (const bool holders_only : {true, false}) {
        for (std::size_t index = 0; index < shares.size() && left > 0; ++index) {
            if (shares[index].slots != level || cap(wants[index]) <= level) continue;
            if (holders_only && wants[index].current.slots <= level) continue;
            ++shares[index].slots;
            --left;
        }
    }
}

// Holders whose turn is not over go first, then those who have waited longest, then the other holders.
void seat_by_turns(std::vector<Amount>& shares, Amount total, std::span<const Want> wants) {
    const Duration turn = total.rate > 0 ? rate_turn : slot_turn;
    std::vector<std::tuple<int, Duration, std::size_t>> queue;
    for (std::size_t index = 0; index < wants.size(); ++index) {
        const Want& want = wants[index];
        if (want.demand.slots == 0) continue;
        want.current.slots == 0 ? queue.emplace_back(1, -want.standing, index)
                                : queue.emplace_back(want.standing < turn ? 0 : 2, want.standing, index);
    }
    std::ranges::sort(queue);
    queue.resize(std::min(queue.size(), static_cast<std::size_t>(total.slots)));
    for (const auto& [rank, standing, index] : queue) shares[index].slots = 1;
}

void divide_slots(std::vector<Amount>& shares, Amount total, std::span<const Want> wants) {
    if (total.slots >= std::ssize(wants)) {
        for (Amount& share : shares) share.slots = 1;
    } else {
        seat_by_turns(shares, total, wants);
    }
    fill(shares, total.slots, wants, [](const Want& want) { return want.demand.slots; });
    fill(shares, total.slots, wants, [](const Want& want) { return 2 * want.demand.slots; });
    fill(shares, total.slots, wants, [&](const Want& /*want*/) { return total.slots; });
}

// Measured demand is noisy, and a rate is lost while it moves. So none gives up less than a third of its
// own, unless another has under half of what it should.
void damp(std::vector<Amount>& shares, std::int64_t total, std::span<const Want> wants) {
    std::int64_t left = total;
    for (std::size_t index = 0; index < shares.size(); ++index) {
        const std::int64_t current = wants[index].current.rate;
        const std::int64_t ideal = shares[index].rate;
        const bool held_back = wants[index].demand.rate > current && ideal > current + total / 10;
        if (2 * current < ideal || 3 * ideal < 2 * current || held_back) return;
        left -= current;
    }
    if (left < 0) return;
    for (std::size_t index = 0; index < shares.size(); ++index) {
        const std::int64_t current = wants[index].current.rate;
        const std::int64_t more = std::clamp<std::int64_t>(shares[index].rate - current, 0, left);
        shares[index].rate = current + more;
        left -= more;
    }
}

void divide_rate(std::vector<Amount>& shares, std::int64_t total, std::span<const Want> wants) {
    double demand = 0;
    std::int64_t seated = 0;
    for (std::size_t index = 0; index < shares.size(); ++index) {
        if (shares[index].slots == 0) continue;
        demand += static_cast<double>(wants[index].demand.rate);
        ++seated;
    }
    if (seated == 0) return;
    const double wanted = std::min(2 * demand, (1 - even_part) * static_cast<double>(total));
    std::int64_t left = total;
    for (std::size_t index = 0; index < shares.size() && demand > 0; ++index) {
        if (shares[index].slots == 0) continue;
        const auto own = static_cast<double>(wants[index].demand.rate);
        left -= shares[index].rate = static_cast<std::int64_t>(wanted * own / demand);
    }
    for (Amount& share : shares) share.rate += share.slots > 0 ? left / seated : 0;
    if (demand > 0) damp(shares, total, wants);
}

}  // namespace

std::vector<Amount> divide(Amount total, std::span<const Want> wants) {
    std::vector<Amount> shares(wants.size());
    divide_slots(shares, total, wants);
    if (total.rate > 0) divide_rate(shares, total.rate, wants);
    return shares;
}

}  // namespace stopbank::policy
