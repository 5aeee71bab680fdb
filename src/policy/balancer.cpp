#include "policy/balancer.hpp"

#include <algorithm>
#include <utility>

namespace stopbank::policy {
namespace {

// Up to here, looking at every endpoint costs about as much as the draws would.
constexpr std::size_t few = 8;
constexpr int choices = 3;
// Rations are at least a tenth, so even then this many draws all but always find one; a scan is the fallback.
constexpr int most_draws = 32;

bool rationed(const Instance& instance) {
    return instance.ration < 1;
}

bool open_to(const Instance& instance, EndpointMask avoid) {
    return (instance.bit() & avoid) == 0 && instance.outstanding < instance.window;
}

}  // namespace

// Finds the least loaded. Ties go by weight, so that light traffic follows the weights too.
class Roster::Contest {
public:
    explicit Contest(Random& random) : random_(random) {}

    void enter(const Seat& seat) {
        const double load = seat.load();
        if (winner_ == nullptr || load < load_) {
            winner_ = &seat;
            load_ = load;
            tied_weight_ = seat.weight;
        } else if (load == load_ && random_.fraction() * (tied_weight_ += seat.weight) < seat.weight) {
            winner_ = &seat;
        }
    }

    [[nodiscard]] const Seat* winner() const { return winner_; }

private:
    Random& random_;
    const Seat* winner_ = nullptr;
    double load_ = 0;
    double tied_weight_ = 0;
};

void Roster::add(std::shared_ptr<Instance> instance, std::uint32_t weight, bool ejected) {
    all_ |= instance->bit();
    std::vector<Seat>& seats = ejected ? ejected_ : serving_;
    if (!ejected) {
        const std::uint32_t position = instance->position;
        if (position >= seat_by_position_.size()) seat_by_position_.resize(position + 1, UINT32_MAX);
        seat_by_position_[position] = static_cast<std::uint32_t>(serving_.size());
    }
    const double own = std::max(weight, 1U);
    seats.push_back({std::move(instance), own, own + (seats.empty() ? 0 : seats.back().weight_so_far)});
    if (!ejected && own != serving_.front().weight) equal_weights_ = false;
}

Roster::Choice Roster::idle_at(std::uint32_t position) const {
    if (position >= seat_by_position_.size() || seat_by_position_[position] >= serving_.size())
        return nullptr;
    const auto& instance = serving_[seat_by_position_[position]].instance;
    return instance->outstanding == 0 && !rationed(*instance) ? &instance : nullptr;
}

const Roster::Seat& Roster::draw(Random& random) const {
    if (equal_weights_) return serving_[random.below(static_cast<std::uint32_t>(serving_.size()))];
    const double point = random.fraction() * serving_.back().weight_so_far;
    return *std::ranges::lower_bound(serving_, point, {}, &Seat::weight_so_far);
}

const Roster::Seat* Roster::lottery(EndpointMask avoid, Random& random) const {
    for (int draws = 0; draws < most_draws; ++draws) {
        const Seat& seat = draw(random);
        const Instance& instance = *seat.instance;
        if (!open_to(instance, avoid)) continue;
        if (!rationed(instance) || random.fraction() < instance.ration) return &seat;
    }
    return nullptr;
}

const Roster::Seat* Roster::pick_serving(EndpointMask avoid, Random& random) const {
    Contest contest(random);
    bool any_rationed = false;
    const auto consider = [&](const Seat& seat) {
        if (rationed(*seat.instance)) {
            any_rationed = true;
        } else if ((seat.instance->bit() & avoid) == 0) {
            contest.enter(seat);
        }
    };
    const bool exact = serving_.size() <= few;
    if (exact) {
        std::ranges::for_each(serving_, consider);
        if (!any_rationed) return contest.winner();
    } else {
        for (int choice = 1; choice < choices; ++choice) consider(draw(random));
    }

    const Seat* drawn = lottery(avoid, random);
    const Seat* best = contest.winner();
    if (drawn == nullptr || best == nullptr) return drawn != nullptr ? drawn : best;
    if (exact && !rationed(*drawn->instance)) return best;
    return drawn->load() <= best->load() ? drawn : best;
}

Roster::Choice Roster::pick(EndpointMask tried, EndpointMask unreachable, Random& random) const {
    if (serving_.size() == 1 && unreachable == 0) return &serving_.front().instance;
    if (const Seat* seat = pick_serving(tried, random)) return &seat->instance;

    const std::pair<const std::vector<Seat>&, EndpointMask> resorts[] = {
        {serving_, tried}, {serving_, unreachable}, {ejected_, unreachable}, {serving_, 0}, {ejected_, 0}};
    for (const auto& [seats, avoid] : resorts) {
        Contest contest(random);
        for (const Seat& seat : seats) {
            if ((seat.instance->bit() & avoid) == 0) contest.enter(seat);
        }
        if (contest.winner() != nullptr) return &contest.winner()->instance;
    }
    return nullptr;
}

}  // namespace stopbank::policy
