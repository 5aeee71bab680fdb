#include "policy/fleet_lines.hpp"

#include <cmath>
#include <utility>
#include <vector>

#include "policy/fleet_division.hpp"

namespace stopbank::policy {
namespace {

// Of a keyed limit, so many lines follow demand, and as many more may be on their way back to an even split.
constexpr std::size_t most_followed = 128;

// One process's part in one limit.
struct Party {
    Member* member = nullptr;
    const LimitReport* report = nullptr;        // null if it does not have the limit
    const ByLine<Grant>* in_transit = nullptr;  // grants that it may or may not have received
    ByLine<Grant>* grants = nullptr;            // null unless its shares may change

    [[nodiscard]] bool competes() const { return report != nullptr && member->heard(); }
    [[nodiscard]] const Claim& claim(LineKey key) const { return *line_for(report->claims, key); }
    [[nodiscard]] const Grant* pending(LineKey key) const {
        return in_transit == nullptr ? nullptr : line_for(*in_transit, key);
    }

    [[nodiscard]] Amount reservation(LineKey key) const {
        const Grant* grant = pending(key);
        if (report == nullptr) return grant != nullptr && !member->silent() ? grant->share.full : Amount{};
        const Claim& own = claim(key);
        const Amount in_use{.slots = own.usage.used.slots};
        if (member->report().phase == Phase::gone) return member->over ? Amount{} : in_use;
        const Share other = grant != nullptr ? grant->share : Share{};
        const bool run_out = member->row->entry.revoked &&
                             member->vigil.silence >= member->report().lease + report->terms.settle;
        return run_out ? greater(own.share.floor, other.floor)
                       : greater(in_use, greater(own.share.full, other.full));
    }

    [[nodiscard]] Want want(LineKey key) const {
        const Claim& own = claim(key);
        Want want{.current = own.share.full, .standing = own.standing};
        if (report->claims.contains(key)) want.demand = own.usage.demand;
        if (const Grant* grant = pending(key)) {
            want.current = member->row->entry.revoked ? grant->share.floor : grant->share.full;
            if ((want.current.slots == 0) != (own.share.full.slots == 0)) want.standing = {};
        }
        return want;
    }

    // What it may keep even though the total is overdrawn. One that was forgotten has only what it
    // still serves on.
    [[nodiscard]] Amount tenure(LineKey key) const {
        if (member->row->entry.version != 0) return claim(key).share.full;
        const bool stopped = member->report().strict || member->report().phase == Phase::retiring;
        return stopped ? Amount{} : claim(key).share.floor;
    }
};

class Round {
public:
    Round(std::string_view limit, std::span<Member> members, Census census) {
        for (Member& member : members) add_party(limit, member, census);
        const std::int64_t replicas = std::max<std::int64_t>(census.replicas, 1);
        equal_ = {std::max<std::int64_t>(total_.slots / replicas, 1), total_.rate / replicas};
    }

    ByLine<std::int64_t> run(const ByLine<std::int64_t>* old_pools) {
        if (!contested_) return old_pools != nullptr ? *old_pools : ByLine<std::int64_t>{};
        const auto old_pool = [&](LineKey key) {
            return old_pools != nullptr && old_pools->contains(key) ? old_pools->at(key) : 0;
        };
        ByLine<std::int64_t> pools;
        const std::vector<Amount> even = targets(everyone);
        const std::int64_t left =
            move(everyone, even, old_pools == nullptr ? total_.slots : old_pool(everyone));
        if (total_.rate > 0) pools[everyone] = left;
        if (!keyed_) return pools;
        for (const auto& [key, followed] : own_lines()) {
            if (const std::int64_t tokens = move(key, followed ? targets(key) : even, old_pool(key));
                tokens > 0)
                pools[key] = tokens;
        }
        return pools;
    }

private:
    // Where processes disagree about a total, the smallest holds.
    void add_party(std::string_view limit, Member& member, Census census) {
        Party party{.member = &member};
        const auto& reports = member.report().limits;
        if (const auto found = reports.find(limit); found != reports.end()) party.report = &found->second;
        const auto& grants = member.row->entry.grants;
        if (const auto found = grants.find(limit); found != grants.end() && !member.confirmed())
            party.in_transit = &found->second;
        if (party.competes()) {
            const Amount total = total_of(party.report->terms, census.processes);
            total_ = std::exchange(contested_, true) ? lesser(total_, total) : total;
            keyed_ = party.report->terms.keyed;
            if (member.open()) party.grants = &member.grants[std::string(limit)];
        }
        if (party.report != nullptr || party.in_transit != nullptr) parties_.push_back(party);
    }

    // The keys that need a line of their own, and whether it follows demand or heads for the even split.
    [[nodiscard]] ByLine<bool> own_lines() const {
        ByLine<bool> lines;
        ByLine<double> demands;
        for (const Party& party : parties_) {
            if (party.in_transit != nullptr) {
                for (const auto& [key, grant] : *party.in_transit) lines.emplace(key, false);
            }
            if (party.report == nullptr) continue;
            for (const auto& [key, claim] : party.report->claims) {
                if (claim.share != party.claim(everyone).share) lines.emplace(key, false);
                if (party.competes() && claim.usage.demand.rate > 0)
                    demands[key] += static_cast<double>(claim.usage.demand.rate);
            }
        }
        lines.erase(everyone);
        std::vector<std::pair<double, LineKey>> busiest;
        for (const auto& [key, demand] : demands) busiest.emplace_back(-demand, key);
        std::ranges::sort(busiest);
        busiest.resize(std::min(busiest.size(), most_followed));
        for (const auto& [demand, key] : busiest) {
            if (lines.contains(key) || lines.size() < 2 * most_followed) lines[key] = true;
        }
        return lines;
    }

    // For the parties that compete, in their order.
    [[nodiscard]] std::vector<Amount> targets(LineKey key) const {
        Amount available = total_;
        std::vector<Want> wants;
        wants.reserve(parties_.size());
        for (const Party& party : parties_) {
            if (party.competes()) {
                wants.push_back(party.want(key));
            } else {
                available = available - party.reservation(key);
            }
        }
        return divide(greater(available, {}), wants);
    }

    [[nodiscard]] std::int64_t returned_tokens(LineKey key) const {
        std::int64_t tokens = 0;
        for (const Party& party : parties_) {
            const Member& member = *party.member;
            const bool parting = member.over && member.confirmed() && member.report().phase == Phase::gone;
            if (party.report != nullptr && (member.open() || parting) && party.report->claims.contains(key))
                tokens += party.claim(key).returned;
        }
        return tokens;
    }

    // Returns the tokens that are left in the pool.
    std::int64_t move(LineKey key, const std::vector<Amount>& targets, std::int64_t pool) {
        Amount free = total_;
        for (const Party& party : parties_) free = free - party.reservation(key);
        pool = total_.rate == 0
                   ? 0
                   : std::min(pool + returned_tokens(key), std::max<std::int64_t>(free.slots, 0));

        auto target = targets.begin();
        for (const Party& party : parties_) {
            if (!party.competes()) continue;
            const Amount wanted = *target++;
            if (party.grants == nullptr) continue;
            const Amount reserved = party.reservation(key);
            const Amount share = lesser(wanted, greater(party.tenure(key), reserved + free));
            free = free - (greater(share, reserved) - reserved);

            const std::int64_t more =
                std::max<std::int64_t>(share.slots - party.claim(key).share.full.slots, 0);
            const Grant grant{.share = {share, lesser(share, equal_)}, .tokens = std::min(pool, more)};
            pool -= grant.tokens;
            if (key == everyone || more > 0 || grant.share != party.grants->at(everyone).share)
                party.grants->emplace(key, grant);
            const bool lacking = (share.slots == 0 && wanted.slots > 0) || 2 * share.rate < wanted.rate;
            if (key == everyone && lacking) party.member->provided = false;
        }
        return pool;
    }

    std::vector<Party> parties_;
    bool contested_ = false;  // some party competes
    bool keyed_ = false;
    Amount total_;
    Amount equal_;
};

}  // namespace

Amount total_of(const Terms& terms, std::int64_t processes) {
    const double grown = std::ceil(terms.slots_per_process * static_cast<double>(processes));
    return greater(terms.total, {.slots = static_cast<std::int64_t>(grown)});
}

ByLine<std::int64_t> allocate_limit(std::string_view limit, std::span<Member> members, Census census,
                                    const ByLine<std::int64_t>* pools) {
    return Round(limit, members, census).run(pools);
}

}  // namespace stopbank::policy
