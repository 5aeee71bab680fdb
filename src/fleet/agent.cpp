#include "fleet/agent.hpp"

#include <pthread.h>

#include <array>

#include <fmt/core.h>

#include "net/loop.hpp"
#include "policy/fleet_lines.hpp"

namespace stopbank::fleet {
namespace {

using namespace std::chrono_literals;
using State = policy::Lease::State;

constexpr auto state_names =
    std::to_array<std::string_view>({"joining", "cold", "leased", "cut_off", "overdue"});
constexpr auto phase_names = std::to_array<std::string_view>({"starting", "serving", "retiring", "gone"});
constexpr auto state_news = std::to_array<std::string_view>({
    "joining",
    "ALARM: the store has never answered; serving on cold_share, which the other replicas do not count",
    "holding a lease",
    "the lease has lapsed; serving within the share that the other replicas keep free",
    "ALARM: cut off for longer than forget_after; the other replicas no longer keep a share free",
});

// Every replica reading every row is quadratic. Unless someone is looking, a fleet reads 4,000 rows a second.
constexpr Duration roster_pause = 400ms;
constexpr Duration roster_pause_per_row = 250us;
constexpr Duration interest_lasts = 3s;

LimitView view_of(policy::Amount total, policy::Amount share, policy::Amount used) {
    const auto shown = [&](policy::Amount amount) {
        constexpr double units_per_request = 1 / policy::rate_unit;
        return total.rate > 0 ? static_cast<double>(amount.rate) / units_per_request
                              : static_cast<double>(amount.slots);
    };
    return {shown(total), shown(share), shown(used)};
}

bool is_silent(const policy::Row& row) {
    return policy::vigil_of(row).silence >= row.report.lease;
}

ReplicaView view_of(const policy::Row& row) {
    ReplicaView view{
        .name = row.report.replica,
        .state = is_silent(row) ? "silent" : phase_names.at(static_cast<std::size_t>(row.report.phase)),
        .silence = policy::vigil_of(row).silence};
    for (const auto& [name, limit] : row.report.limits) {
        const policy::Claim& claim = limit.claims.at(policy::everyone);
        const bool run_out = view.silence >= row.report.lease + limit.terms.settle;
        const policy::Amount share = run_out ? claim.share.floor : claim.share.full;
        view.limits[name] =
            view_of(policy::total_of(limit.terms, row.entry.processes),
                    row.report.phase == policy::Phase::gone ? policy::Amount{} : share, claim.usage.used);
    }
    return view;
}

}  // namespace

Agent::Agent(std::string store, const FleetSettings& settings, std::shared_ptr<policy::Lease> lease,
             Listeners listeners)
    : store_(std::move(store)),
      name_(settings.name),
      replica_(settings.replica),
      lease_(std::move(lease)),
      listeners_(std::move(listeners)),
      link_(name_, lease_),
      roster_at_(net::read_clock()),
      thread_(&Agent::run, this) {
    pthread_setname_np(thread_.native_handle(), "fleet");
}

Agent::~Agent() {
    lease_->enter(policy::Phase::gone, net::read_clock());
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    stop_asked_.notify_one();
    thread_.join();
}

void Agent::run() {
    for (bool stopping = false; !stopping;) {
        attempt();
        note_state();
        const Duration pause = lease_->pause();
        std::unique_lock lock(mutex_);
        stopping = stop_asked_.wait_for(lock, pause, [&] { return stopping_; });
    }
    try {
        if (database_) link_.say_goodbye(*database_);
    } catch (const std::exception& error) {
        listeners_.log(fmt::format("fleet {}: could not say goodbye: {}", name_, error.what()));
    }
}

void Agent::attempt() {
    std::unique_lock lock(mutex_);
    auto to_forget = std::exchange(to_forget_, {});
    lock.unlock();

    const TimePoint asked = net::read_clock();
    std::optional<store::FlagValues> flags;
    std::string error;
    try {
        if (!database_) {
            database_ = store::open(store_);
            link_.open(*database_);
        }
        flags = link_.renew(*database_);
        for (; !to_forget.empty(); to_forget.pop_back())
            to_forget.back().second(remove_silent(to_forget.back().first));
        refresh_roster(false);
    } catch (const std::exception& failure) {
        database_.reset();
        lease_->on_failure(net::read_clock());
        error = failure.what();
    }
    for (const auto& [replica, done] : to_forget) done({Forgetting::Result::store_failed, error});

    lock.lock();
    const bool news = std::exchange(error_, error).empty() != error.empty();
    lock.unlock();
    if (news)
        listeners_.log(fmt::format("fleet {}: {}", name_, error.empty() ? "the store answers again" : error));
    listeners_.on_renewal(std::move(flags), asked);
}

void Agent::note_state() {
    const State state = lease_->state(net::read_clock());
    if (std::exchange(logged_, state) != state)
        listeners_.log(fmt::format("fleet {}: {}", name_, state_news.at(std::to_underlying(state))));
}

void Agent::refresh_roster(bool at_once) {
    const TimePoint now = net::read_clock();
    std::unique_lock lock(mutex_);
    const Duration unwatched = roster_pause_per_row * std::ssize(roster_) * std::ssize(roster_);
    const Duration pause =
        now < viewed_at_ + interest_lasts ? roster_pause : std::max(roster_pause, unwatched);
    const bool lists_self = std::ranges::contains(roster_, replica_, &ReplicaView::name);
    if (!at_once && lists_self && now < roster_at_ + pause) return;
    lock.unlock();

    std::vector<ReplicaView> roster;
    for (const policy::Row& row : link_.rows(*database_)) roster.push_back(view_of(row));
    std::ranges::stable_sort(roster, {}, &ReplicaView::name);
    lock.lock();
    roster_ = std::move(roster);
    roster_at_ = now;
}

Forgetting Agent::remove_silent(const std::string& replica) {
    using Result = Forgetting::Result;
    Result result = Result::unknown;
    for (const policy::Row& row : link_.rows(*database_)) {
        if (row.report.replica != replica) continue;
        if (is_silent(row) && link_.remove(*database_, row)) result = Result::forgotten;
        if (result == Result::unknown) result = Result::alive;
    }
    if (result == Result::forgotten)
        listeners_.log(fmt::format("fleet {}: replica {} is forgotten", name_, replica));
    refresh_roster(true);
    return {result};
}

void Agent::forget(std::string replica, Forgot done) {
    const std::lock_guard lock(mutex_);
    to_forget_.emplace_back(std::move(replica), std::move(done));
}

View Agent::view(TimePoint now, bool with_replicas) {
    const State state = lease_->state(now);
    View view{.name = name_,
              .replica = replica_,
              .state = state_names.at(std::to_underlying(state)),
              .leased = state == State::leased,
              .alarm = state == State::cold || state == State::overdue};
    for (const auto& [name, limit] : lease_->summary())
        view.limits[name] = view_of(limit.total, limit.share, limit.used);
    const std::lock_guard lock(mutex_);
    view.error = error_;
    if (!with_replicas) return view;
    viewed_at_ = now;
    view.replicas = roster_;
    view.age = std::max(now - roster_at_, Duration::zero());
    return view;
}

}  // namespace stopbank::fleet
