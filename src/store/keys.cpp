#include "store/keys.hpp"

#include <algorithm>

namespace stopbank::store {
namespace {

using Kind = KeyFinding::Kind;

constexpr std::int64_t purge_batch = 500;

// What a record means for a request that has its key.
Kind kind_of(const Row& record, const Key& key) {
    const std::string& slot = record[0].text;
    const std::string& state = record[3].text;
    if (record[1].text != (slot == key.slot ? key.owner : key.owner_in(slot))) {
        // Another route's record with no host may well be of another host's request.
        return slot != key.slot && record[6].number == 0 ? Kind::free : Kind::other_owner;
    }
    if (record[2].text != key.payload) return Kind::other_payload;
    return state == "running" ? Kind::in_progress : state == "unknown" ? Kind::unknown : Kind::done;
}

// Gives what stands in the key's way. An expired record does not, and is removed.
void look_up(Transaction& transaction, const Key& key, KeyFinding& finding, std::function<void()> then) {
    transaction.database.send(
        R"(SELECT slot, owner, payload, state, expires, reply, 1 FROM stopbank_keys WHERE slot = $1 AND owner = $2
           UNION ALL SELECT slot, owner, payload, state, expires, NULL, 1 FROM stopbank_keys
           WHERE slot = $1 AND payload = $3 AND owner <> $2
           UNION ALL SELECT slot, owner, payload, state, expires, reply, CASE WHEN host = $5 THEN 1 ELSE 0 END
           FROM stopbank_keys WHERE name = $4 AND payload = $3 AND coalesce(host, $5) = $5 AND slot <> $1)",
        {Bytes{key.slot}, Bytes{key.owner}, Bytes{key.payload}, key.name, Bytes{key.host}},
        [&, then = std::move(then)](Rows& rows) {
            finding = {.kind = Kind::free};
            for (Row& row : rows) {
                if (row[3].text == "done" && row[4].number <= transaction.now) {
                    transaction.database.send(
                        "DELETE FROM stopbank_keys WHERE slot = $1 AND owner = $2 AND expires = $3",
                        {Bytes{row[0].text}, Bytes{row[1].text}, row[4].number});
                } else if (const Kind kind = kind_of(row, key); kind > finding.kind) {
                    finding = {kind, std::move(row[5].text), std::move(row[0].text), std::move(row[1].text)};
                }
            }
            if (then) then();
        });
}

void retake(Transaction& transaction, const Key& key, Claim claim, KeyFinding& finding) {
    transaction.database.send(
        R"(UPDATE stopbank_keys SET state = 'running', holder = $4, fence = $5
           WHERE slot = $1 AND owner = $2 AND payload = $3 AND state = 'unknown')",
        {Bytes{finding.slot}, Bytes{finding.owner}, Bytes{key.payload}, claim.holder, claim.fence},
        [&](Rows& rows) { finding.kind = rows.changed ? Kind::retaken : Kind::in_progress; });
}

// A record that stood in the way may be gone by the time it is read. If that happens again, others are
// taking and freeing the key, which is as good as in progress.
// Records with no host are outside the unique index, so the first try gives way to them itself.
void insert(Transaction& transaction, const Key& key, const KeyWish& wish, KeyFinding& finding,
            const std::function<void()>& on_taken, bool first_try) {
    const auto on_obstacle = [&, wish, on_taken, first_try] {
        if (finding.kind == Kind::unknown && wish.retake)
            return retake(transaction, key, wish.claim, finding);
        if (finding.kind != Kind::free) return;
        finding.kind = Kind::in_progress;
        if (first_try) insert(transaction, key, wish, finding, on_taken, false);
    };
    transaction.database.send(
        R"(INSERT INTO stopbank_keys (slot, owner, payload, state, holder, fence, created, keep, expires, route,
                                      name, summary, reply, host)
           SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14
           WHERE $15 = 0
              OR NOT EXISTS (SELECT 1 FROM stopbank_keys WHERE name = $11 AND payload = $3 AND host IS NULL)
           ON CONFLICT DO NOTHING)",
        {Bytes{key.slot}, Bytes{key.owner}, Bytes{key.payload},
         wish.pinned_reply.empty() ? "running" : "pinned", wish.claim.holder, wish.claim.fence,
         transaction.now, milliseconds(key.keep), transaction.now + milliseconds(key.keep), key.route,
         key.name, Bytes{key.summary}, Bytes{wish.pinned_reply}, Bytes{key.host}, first_try},
        [&, on_taken, on_obstacle](Rows& rows) {
            if (!rows.changed) return look_up(transaction, key, finding, on_obstacle);
            finding.kind = Kind::taken;
            if (on_taken) on_taken();
        });
}

// Enough of the digests to tell the unknown keys apart, and short enough to type.
std::string id_of(const std::string& slot, const std::string& owner) {
    return slot.substr(0, 6) + owner.substr(0, 6);
}

}  // namespace

void take_key(Transaction& transaction, const Key& key, const KeyWish& wish, KeyFinding& finding,
              const std::function<void()>& on_taken) {
    insert(transaction, key, wish, finding, on_taken, true);
}

void find_key(Transaction& transaction, const Key& key, KeyFinding& finding) {
    look_up(transaction, key, finding, {});
}

void end_key(Transaction& transaction, const Key& key, Claim claim, KeyEnd end, std::string_view reply) {
    if (end == KeyEnd::free) {
        return transaction.database.send(
            "DELETE FROM stopbank_keys WHERE slot = $1 AND owner = $2 AND holder = $3 AND fence = $4",
            {Bytes{key.slot}, Bytes{key.owner}, claim.holder, claim.fence});
    }
    transaction.database.send(
        R"(UPDATE stopbank_keys SET state = $5, holder = 0, expires = $6 + keep, reply = $7
                                 WHERE slot = $1 AND owner = $2 AND holder = $3 AND fence = $4)",
        {Bytes{key.slot}, Bytes{key.owner}, claim.holder, claim.fence,
         end == KeyEnd::done ? "done" : "unknown", transaction.now, Bytes{reply}});
}

void unpin_key(Transaction& transaction, std::string_view slot, std::string_view owner) {
    transaction.database.send("UPDATE stopbank_keys SET state = 'done' WHERE slot = $1 AND owner = $2",
                              {Bytes{slot}, Bytes{owner}});
}

void orphan_keys(Transaction& transaction, std::int64_t dead_process) {
    transaction.database.query(
        "UPDATE stopbank_keys SET state = 'unknown' WHERE state = 'running' AND holder = $1", {dead_process});
}

bool purge_keys(Transaction& transaction) {
    const Rows rows = transaction.database.query(
        "SELECT slot, owner FROM stopbank_keys WHERE state = 'done' AND expires <= $1 LIMIT $2 {skip_locked}",
        {transaction.now, purge_batch});
    for (const Row& row : rows) {
        transaction.database.send("DELETE FROM stopbank_keys WHERE slot = $1 AND owner = $2",
                                  {Bytes{row[0].text}, Bytes{row[1].text}});
    }
    return std::ssize(rows) == purge_batch;
}

std::vector<UnknownKey> unknown_keys(Transaction& transaction, std::int64_t most) {
    std::vector<UnknownKey> keys;
    for (const Row& row : transaction.database.query(R"(SELECT slot, owner, route, name, summary, created
            FROM stopbank_keys WHERE state = 'unknown' ORDER BY expires LIMIT $1)",
                                                     {most})) {
        keys.push_back(
            {id_of(row[0].text, row[1].text), row[2].text, row[3].text, row[4].text, row[5].number});
    }
    return keys;
}

std::int64_t count_unknown_keys(Transaction& transaction) {
    return transaction.database.query("SELECT count(*) FROM stopbank_keys WHERE state = 'unknown'")[0][0]
        .number;
}

bool resolve_key(Transaction& transaction, std::string_view id, const std::optional<std::string>& reply) {
    const Rows rows = transaction.database.query(
        R"(SELECT slot, owner, holder, fence FROM stopbank_keys
           WHERE state = 'unknown' AND substr(slot, 1, 6) = $1 AND substr(owner, 1, 6) = $2 {locked})",
        {Bytes{id.substr(0, 6)}, Bytes{id.substr(std::min<std::size_t>(id.size(), 6))}});
    if (rows.size() != 1) return false;
    const Row& row = rows.front();
    end_key(transaction, {.slot = row[0].text, .owner = row[1].text}, {row[2].number, row[3].number},
            reply ? KeyEnd::done : KeyEnd::free, reply.value_or(""));
    return true;
}

}  // namespace stopbank::store
