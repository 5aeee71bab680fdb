#include "policy/limit/brake.hpp"

#include <algorithm>

namespace stopbank::policy {
namespace {

constexpr double usable_deadline = 0.7;  // the rest is for the spread of latency
constexpr double longest_hold = 4;       // turnovers: by then the replies have told

double finishable(double throughput, const Baseline& baseline) {
    return usable_deadline * baseline.deadline * std::max(throughput, baseline.throughput()) /
           baseline.turnover_work;
}

}  // namespace

void Brake::update(const Window& turn, const Present& present, const Baseline& baseline) {
    if (limit_) {
        held_ += turn;
    } else {
        spent_ = spent_ && baseline.is_raised(present.in_flight);
        if (spent_ || !baseline.trusted || !baseline.is_surge(present.in_flight)) return;
        if (present.in_flight < finishable(0, baseline)) return;
        spent_ = true;
        held_ = {};
        began_with_ = present.in_flight;
        limit_ = present.in_flight;
    }
    const double usual = baseline.turnover();
    limit_ = std::max(*limit_, finishable(held_.work / std::max(held_.seconds, 2 * usual), baseline));

    const double spare =
        std::min(longest_hold * usual, baseline.deadline - usual * (1 + 3 * baseline.spread));
    // With room, most of what was in flight has returned after the usual latency.
    const bool slower = (held_.replies > 0 && held_.stretch() > 1.25 * baseline.stretch) ||
                        (held_.seconds > 0.9 * usual && held_.ended < 0.55 * began_with_);
    if (held_.shed > 0 || held_.seconds >= (slower ? 2 : 1) * spare) limit_.reset();
}

}  // namespace stopbank::policy
