#include "policy/fleet_lease.hpp"

#include <cmath>
#include <utility>

#include "policy/fleet_lines.hpp"

namespace stopbank::policy {
namespace {

using namespace std::chrono_literals;

// A share moves in about six pauses, and a flag in one. In between, a fleet makes 500 reports a second.
constexpr Duration shortest_pause = 125ms;
constexpr Duration longest_pause = 750ms;
constexpr Duration pause_per_process = 2ms;
constexpr int reports_per_lease = 4;
// Long calls elsewhere may keep a newcomer from its slots; it does not stay unready for that.
constexpr Duration longest_wait_for_shares = 2s;

static_assert(shortest_pause > longest_promise);

Amount cold_amount(const ColdShare& cold, const Terms& terms) {
    const auto slots = static_cast<double>(terms.total.slots);
    const auto rate = static_cast<double>(terms.total.rate);
    const double whole = terms.total.rate > 0 ? rate * rate_unit : std::max(slots, 1.0);
    const double part = std::min(cold.is_fraction ? cold.value : cold.value / whole, 1.0);
    return {std::max<std::int64_t>(std::llround(part * slots), 1), std::llround(part * rate)};
}

}  // namespace

void Lease::configure(const FleetSettings& settings, ByLimit<Limit> limits, TimePoint now) {
    const std::lock_guard lock(mutex_);
    settings_ = settings;
    std::erase_if(limits_, [&](const auto& limit) { return !limits.contains(limit.first); });
    for (auto& [name, limit] : limits) {
        Held& held = limits_[name];
        static_cast<Limit&>(held) = std::move(limit);
        held.lines.try_emplace(everyone, Holding{.since = now});
    }
    enforce(now);
}

std::shared_ptr<Meter> Lease::meter(std::string_view limit) const {
    const std::lock_guard lock(mutex_);
    const auto found = limits_.find(limit);
    return found == limits_.end() ? nullptr : found->second.meter;
}

Report Lease::report(TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (state_at(now) != state_) enforce(now);
    reported_at_ = now;
    Report report{.replica = settings_.replica,
                  .beat = ++beat_,
                  .seen = seen_,
                  .phase = phase_,
                  .lease = settings_.lease,
                  .forget_after = settings_.forget_after,
                  .strict = settings_.strict};
    bool gave_up = false;
    for (auto& [name, limit] : limits_) {
        const ByLine<Usage> usages = limit.meter->read(now);
        limit.dormant = usages.empty();
        if (limit.dormant) {
            gave_up = gave_up || limit.lines.at(everyone).share != Share{};
            limit.lines.at(everyone) = {.since = now};
            continue;
        }
        LimitReport& own = report.limits[name];
        own.terms = limit.terms;
        own.terms.settle += limit.meter->work_time(now);
        for (const auto& [key, line] : limit.lines) own.claims[key].returned = line.returned;
        for (const auto& [key, usage] : usages) own.claims[key].usage = usage;
        for (auto& [key, claim] : own.claims) {
            const Holding& line = *line_for(limit.lines, key);
            claim.share = line.share;
            claim.standing = now - line.since;
        }
        limit.used = own.claims[everyone].usage.used;
    }
    if (gave_up) enforce(now);
    promised_ = {settings_.lease, settings_.forget_after};
    return report;
}

void Lease::on_answer(const Entry& entry, TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (entry.version == 0 || phase_ == Phase::gone) return;
    const bool news = entry.version != seen_;
    if (news) adopt(entry, now);
    const bool resized = std::exchange(processes_, entry.processes) != entry.processes;
    lease_ends_ = entry.revoked ? TimePoint::min() : reported_at_ + promised_.lease;
    forgotten_at_ = reported_at_ + promised_.forget_after;
    first_granted_at_ = std::min(first_granted_at_, now);
    ready_ = ready_ || entry.provided || now - first_granted_at_ >= longest_wait_for_shares;
    if (news || resized || state_at(now) != state_ || state_ != State::leased) return enforce(now, news);
    review_at_ = ends_ = lease_ends_;
}

void Lease::adopt(const Entry& entry, TimePoint now) {
    seen_ = entry.version;
    for (auto& [name, limit] : limits_) {
        ByLine<Holding> lines{{everyone, {}}};
        if (const auto grants = entry.grants.find(name); grants != entry.grants.end()) {
            for (const auto& [key, grant] : grants->second) {
                lines[key] = entry.revoked ? Holding{.share = {grant.share.floor, grant.share.floor}}
                                           : Holding{.share = grant.share, .tokens = grant.tokens};
            }
        }
        for (auto& [key, line] : lines) {
            const Holding& old = *line_for(limit.lines, key);
            line.since = (old.share.full.slots == 0) == (line.share.full.slots == 0) ? old.since : now;
        }
        limit.lines = std::move(lines);
    }
}

// The cold share is outside the bound, so it is not taken while the store may yet answer.
void Lease::on_failure(TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (seen_ == 0 && settings_.cold_share && !cold_ && phase_ < Phase::retiring) {
        cold_ = ready_ = true;
        for (auto& [name, limit] : limits_) {
            const Amount amount = cold_amount(*settings_.cold_share, limit.terms);
            limit.lines[everyone] = {.share = {amount, amount}, .since = now, .tokens = amount.slots};
        }
    }
    if (state_at(now) != state_) enforce(now);
}

Duration Lease::pause() const {
    const std::lock_guard lock(mutex_);
    const Duration wanted =
        std::min({pause_per_process * processes_, longest_pause, settings_.lease / reports_per_lease});
    return std::max(wanted, shortest_pause);
}

void Lease::enter(Phase phase, TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (phase <= phase_) return;
    phase_ = phase;
    enforce(now, phase == Phase::gone);
}

void Lease::review(TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (now >= review_at_.load()) enforce(now);
}

Lease::State Lease::state(TimePoint now) {
    const std::lock_guard lock(mutex_);
    if (now >= review_at_.load()) enforce(now);
    return state_;
}

Lease::State Lease::state_at(TimePoint now) const {
    if (seen_ == 0) return cold_ ? State::cold : State::joining;
    if (now < lease_ends_) return State::leased;
    return now < forgotten_at_ ? State::cut_off : State::overdue;
}

Amount Lease::allowed(const Held& limit, const Share& share) const {
    if (phase_ == Phase::gone) return {};
    const Amount total = total_of(limit.terms, processes_);
    if (state_ == State::leased) return lesser(share.full, total);
    const bool stopped = phase_ == Phase::retiring || (state_ == State::overdue && settings_.strict);
    return greater(stopped ? Amount{} : lesser(share.floor, total), {.slots = limit.slots_alone});
}

void Lease::enforce(TimePoint now, bool hand_back) {
    // Another thread may bring an older time, which must not revive a lease.
    now = latest_ = std::max(latest_, now);
    state_ = state_at(now);
    for (auto& [name, limit] : limits_) {
        ByLine<Meter::Portion> portions;
        for (auto& [key, line] : limit.lines)
            portions[key] = {allowed(limit, line.share), std::exchange(line.tokens, 0)};
        limit.enforced = portions[everyone].amount;
        const ByLine<std::int64_t> spare = limit.meter->enforce(portions, now);
        if (!hand_back) continue;
        for (const auto& [key, tokens] : spare) {
            if (const auto line = limit.lines.find(key); line != limit.lines.end())
                line->second.returned += tokens;
        }
    }
    review_at_ = state_ == State::leased ? lease_ends_ : state_ == State::cut_off ? forgotten_at_ : never;
    ends_ = state_ == State::leased ? lease_ends_ : TimePoint::min();
}

bool Lease::ready() const {
    const std::lock_guard lock(mutex_);
    return ready_;
}

ByLimit<Lease::Summary> Lease::summary() const {
    const std::lock_guard lock(mutex_);
    ByLimit<Summary> all;
    for (const auto& [name, limit] : limits_) {
        if (!limit.dormant) all[name] = {total_of(limit.terms, processes_), limit.enforced, limit.used};
    }
    return all;
}

}  // namespace stopbank::policy
