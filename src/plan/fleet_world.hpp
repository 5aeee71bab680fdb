#pragma once

// What surrounds the replicas in a fleet's fault schedule: the store's tables, and an upstream that counts.

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "policy/fleet_allocation.hpp"

namespace stopbank::plan {

// Each function is one of the statements in fleet/link.cpp.
struct FleetTables {
    std::optional<std::int64_t> begin_round(policy::MemberId member, Duration patience, TimePoint now) {
        if (allocator != member && now - began <= patience) return std::nullopt;
        allocator = member;
        began = now;
        return ++round;
    }

    const policy::Entry& renew(policy::MemberId member, const policy::Report& report) {
        policy::Row& row = rows[member];
        row.member = member;
        if (row.report.beat < report.beat) row.report = report;
        return row.entry;
    }

    [[nodiscard]] policy::Reading read(std::int64_t for_round) const {
        policy::Reading reading{.round = for_round, .pools = pools};
        reading.rows.reserve(rows.size());
        for (const auto& [member, row] : rows) reading.rows.push_back(row);
        return reading;
    }

    void write(policy::Plan plan) {
        pools = std::move(plan.pools);
        for (const auto& [member, beat] : plan.removed) {
            if (const auto row = rows.find(member); row != rows.end() && row->second.report.beat == beat)
                rows.erase(row);
        }
        for (auto& [member, entry] : plan.changed) {
            if (const auto row = rows.find(member); row != rows.end()) row->second.entry = std::move(entry);
        }
    }

    std::map<policy::MemberId, policy::Row> rows;
    policy::TokenPools pools;
    std::int64_t round = 0;
    policy::MemberId allocator = 0;
    TimePoint began;
};

// One bucket for the whole fleet, which every request that passed must also fit.
struct RateJudge {
    [[nodiscard]] bool admits(TimePoint now) {
        spent = std::max(spent - per_second * to_seconds(now - at), 0.0) + 1;
        at = now;
        constexpr double rounding = 1e-3;
        return spent <= burst + rounding;
    }

    double per_second = 0;
    double burst = 0;
    double spent = 0;
    TimePoint at;
};

}  // namespace stopbank::plan
