#include "policy/fleet_allocation.hpp"

#include <set>
#include <string_view>

#include "policy/fleet_lines.hpp"

namespace stopbank::policy {
namespace {

// A longer gap between rounds is an outage of the store, which must not make anyone forgotten.
constexpr Duration longest_gap = std::chrono::seconds(1);
// Clocks may run this many parts to one apart.
constexpr int drift_parts = 100;

Duration longest_settle(const Report& report) {
    Duration settle{};
    for (const auto& [name, limit] : report.limits) settle = std::max(settle, limit.terms.settle);
    return settle;
}

bool has_work(const Report& report) {
    return std::ranges::any_of(report.limits, [](const auto& limit) {
        return limit.second.terms.settle > Duration::zero() &&
               limit.second.claims.at(everyone).usage.used.slots > 0;
    });
}

// A process that begins to serve marks the earlier ones of its name. The next report from one clears its
// mark.
void greet_newcomers(std::vector<Member>& members) {
    for (Member& member : members) {
        if (member.report().phase != Phase::serving || member.greeted) continue;
        member.greeted = true;
        for (Member& other : members) {
            if (&other == &member || other.report().replica != member.report().replica) continue;
            const bool earlier = other.row->entry.greeted || other.silent();
            if (earlier && !other.vigil.replaced_at) other.vigil.replaced_at = other.vigil.silence;
        }
    }
}

bool is_over(const Member& member) {
    const Report& report = member.report();
    const Duration silence = member.vigil.silence;
    const Duration settle = longest_settle(report);
    if (report.phase == Phase::gone) return !has_work(report) || silence >= settle;
    if (!member.row->entry.revoked || silence < report.lease + settle) return false;
    if (report.phase == Phase::retiring) return true;
    if (member.vigil.replaced_at && silence >= *member.vigil.replaced_at + report.lease + settle) return true;
    return silence >= report.forget_after + (report.strict ? settle : Duration::zero());
}

// Whether its grants differ from what it says it has.
bool has_news(const Member& member) {
    const Entry& entry = member.row->entry;
    if (entry.version == 0 || entry.revoked) return true;
    for (const auto& [name, limit] : member.report().limits) {
        const ByLine<Grant>& grants = member.grants.at(name);
        for (const auto& [key, claim] : limit.claims) {
            // Tokens that were handed back are counted once, as the new version ends the claim to them.
            if (claim.returned > 0 || line_for(grants, key)->share != claim.share) return true;
        }
        for (const auto& [key, grant] : grants) {
            if (line_for(limit.claims, key)->share != grant.share) return true;
        }
    }
    return false;
}

std::optional<Entry> next_entry(Member& member, std::int64_t round, std::int64_t processes) {
    const Entry& old = member.row->entry;
    const bool regranted = member.open() && has_news(member);
    const bool revoked = member.silent() && !old.revoked;
    const bool provided = old.provided || (member.open() && member.provided);
    if (!regranted && !revoked && provided == old.provided && member.greeted == old.greeted &&
        processes == old.processes && member.vigil == vigil_of(*member.row)) {
        return std::nullopt;
    }
    Entry entry{.version = old.version,
                .grants = regranted ? member.grants : old.grants,
                .revoked = !regranted && (revoked || old.revoked),
                .provided = provided,
                .greeted = member.greeted,
                .processes = processes,
                .vigil = member.vigil};
    // Rounds never repeat, even for a process that was forgotten in between.
    if (regranted || revoked) entry.version = std::max({round, old.version + 1, member.report().seen + 1});
    return entry;
}

}  // namespace

Plan allocate(const Reading& reading, const std::vector<Duration>& unheard) {
    const auto& [round, rows, pools] = reading;
    std::vector<Member> members;
    members.reserve(rows.size());
    for (std::size_t index = 0; index < rows.size(); ++index) {
        const Row& row = rows[index];
        members.push_back({.row = &row, .vigil = vigil_of(row), .greeted = row.entry.greeted});
        members.back().vigil.silence += unheard[index];
    }
    greet_newcomers(members);

    std::set<std::string_view> limits;
    std::set<std::string_view> replicas;
    Census census;
    for (Member& member : members) {
        member.over = is_over(member);
        for (const auto& [name, limit] : member.report().limits) limits.insert(name);
        if (member.over || member.report().phase == Phase::gone) continue;
        replicas.insert(member.report().replica);
        ++census.processes;
    }
    census.replicas = std::ssize(replicas);

    Plan plan;
    for (const std::string_view limit : limits) {
        const auto old = pools.find(limit);
        ByLine<std::int64_t> pool =
            allocate_limit(limit, members, census, old == pools.end() ? nullptr : &old->second);
        if (!pool.empty()) plan.pools.emplace(limit, std::move(pool));
    }
    for (Member& member : members) {
        if (member.over) {
            plan.removed.emplace(member.row->member, member.report().beat);
        } else if (std::optional<Entry> entry = next_entry(member, round, census.processes)) {
            plan.changed.emplace_back(member.row->member, std::move(*entry));
        }
    }
    return plan;
}

Plan Allocator::plan(const Reading& reading, TimePoint asked, TimePoint answered) {
    // Whoever held the rounds in between has counted that time already.
    const Duration gap =
        reading.round == round_ + 1 ? std::min(asked - answered_, longest_gap) : Duration::zero();
    std::vector<Duration> unheard;
    std::map<MemberId, std::int64_t> beats;
    for (const Row& row : reading.rows) {
        const auto before = beats_.find(row.member);
        const bool unchanged = before != beats_.end() && before->second == row.report.beat;
        unheard.push_back(unchanged ? gap - gap / drift_parts : Duration::zero());
        beats.emplace(row.member, row.report.beat);
    }
    round_ = reading.round;
    answered_ = answered;
    beats_ = std::move(beats);
    return allocate(reading, unheard);
}

}  // namespace stopbank::policy
