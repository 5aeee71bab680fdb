#include "fleet/link.hpp"

#include <random>

#include "fleet/codec.hpp"
#include "net/loop.hpp"

namespace stopbank::fleet {
namespace {

// An allocator that has missed this many of its turns is replaced.
constexpr int turns_allowed = 4;

policy::MemberId new_member() {
    std::random_device device;
    return std::uniform_int_distribution<policy::MemberId>(1, INT64_MAX)(device);
}

}  // namespace

Link::Link(std::string fleet, std::shared_ptr<policy::Lease> lease)
    : fleet_(std::move(fleet)), member_(new_member()), lease_(std::move(lease)) {}

void Link::open(store::Database& database) const {
    database.query("INSERT INTO stopbank_fleets (name) VALUES ($1) ON CONFLICT DO NOTHING", {fleet_});
}

// A report whose fate was unknown may still arrive, after a later one.
void Link::send_report(store::Database& database, store::Database::Handler handler) {
    const policy::Report report = lease_->report(net::read_clock());
    database.send(R"(INSERT INTO stopbank_members AS old (fleet, member, beat, report) VALUES ($1, $2, $3, $4)
                     ON CONFLICT (fleet, member) DO UPDATE SET beat = $3, report = $4 WHERE old.beat < $3
                     RETURNING entry)",
                  {fleet_, member_, report.beat, encode(report)}, std::move(handler));
}

// One round trip and one commit. As everywhere, the fleet's row is locked before a member's.
store::FlagValues Link::renew(store::Database& database) {
    store::Rows round;
    store::Rows answer;
    database.send(
        R"(UPDATE stopbank_fleets SET round = round + 1, allocator = $2, began = date_part('epoch', now()) * 1000
                     WHERE name = $1 AND (allocator = $2 OR abs(date_part('epoch', now()) * 1000 - began) > $3)
                     RETURNING round, pools)",
        {fleet_, member_, store::milliseconds(turns_allowed * lease_->pause())},
        [&](store::Rows& rows) { round = std::move(rows); });
    send_report(database, [&](store::Rows& rows) { answer = std::move(rows); });
    store::FlagValues flags = store::read_flags(database);

    policy::Entry entry;
    decode(answer.at(0)[0].text, entry);
    lease_->on_answer(entry, net::read_clock());
    if (!round.empty()) allocate(database, round[0]);
    return flags;
}

void Link::allocate(store::Database& database, const store::Row& round) {
    policy::Reading reading{.round = round[0].number};
    decode(round[1].text, reading.pools);
    const TimePoint asked = net::read_clock();
    reading.rows = rows(database);
    const policy::Plan plan = allocator_.plan(reading, asked, net::read_clock());
    if (plan.changed.empty() && plan.removed.empty() && plan.pools == reading.pools) return;
    database.query(
        R"(WITH won AS (UPDATE stopbank_fleets SET pools = $3 WHERE name = $1 AND round = $2 RETURNING 1),
                      removed AS (DELETE FROM stopbank_members
                          WHERE fleet = $1 AND EXISTS (SELECT FROM won)
                            AND CAST($4 AS JSONB) ->> CAST(member AS TEXT) = CAST(beat AS TEXT))
                      UPDATE stopbank_members SET entry = changed.value
                      FROM json_each_text(CAST($5 AS JSON)) AS changed
                      WHERE fleet = $1 AND member = CAST(changed.key AS BIGINT) AND EXISTS (SELECT FROM won))",
        {fleet_, reading.round, encode(plan.pools), encode_removals(plan), encode_entries(plan)});
}

void Link::say_goodbye(store::Database& database) {
    lease_->enter(policy::Phase::gone, net::read_clock());
    database.send("UPDATE stopbank_fleets SET began = 0 WHERE name = $1 AND allocator = $2",
                  {fleet_, member_});
    send_report(database, nullptr);
    database.settle();
}

std::vector<policy::Row> Link::rows(store::Database& database) const {
    std::vector<policy::Row> all;
    for (const store::Row& stored :
         database.query("SELECT member, report, entry FROM stopbank_members WHERE fleet = $1 ORDER BY member",
                        {fleet_})) {
        policy::Row& row = all.emplace_back(policy::Row{.member = stored[0].number});
        decode(stored[1].text, row.report);
        decode(stored[2].text, row.entry);
    }
    return all;
}

bool Link::remove(store::Database& database, const policy::Row& row) const {
    return database
        .query("DELETE FROM stopbank_members WHERE fleet = $1 AND member = $2 AND beat = $3",
               {fleet_, row.member, row.report.beat})
        .changed;
}

}  // namespace stopbank::fleet
