#pragma once

// The records of idempotency keys. Each function sends its statements, and what it is given must last until
// the transaction has settled.
//
//     (none) -> running -> done -> (none, once it has expired)
//                  |-> (none): nothing was executed
//                  '-> unknown -> done or (none), by an operator or a late answer; or running, if retaken
//     (none) -> pinned, by a job -> done, once the job's record has gone
//
// No two records have one slot and one owner, nor one slot and one payload, nor one name, payload and host.
// The store itself enforces all three. The last owes nothing to routes, so a request finds its record even
// after they have been renamed or rearranged.

#include <functional>
#include <optional>
#include <string>

#include "store/transaction.hpp"

namespace stopbank::store {

struct Key {
    // Digests.
    std::string slot;  // of the route and the key
    std::string owner;
    std::string payload;

    std::string name;
    std::string host;
    // What `owner` would be in the slot that another route gave the key.
    std::function<std::string(std::string_view slot)> owner_in;

    // For operators.
    std::string route;
    std::string summary;

    Duration keep{};
};

struct KeyFinding {
    // Of several records, the one whose kind comes last here decides.
    enum class Kind : std::uint8_t {
        free,  // only for `find_key`
        other_owner,
        other_payload,
        unknown,
        in_progress,
        done,
        taken,
        retaken,  // it was unknown
    };
    Kind kind = Kind::in_progress;
    std::string reply;  // when done; empty if none was kept
    std::string slot;   // with `owner`: the record that was found, and perhaps retaken
    std::string owner;
};

struct KeyWish {
    Claim claim;
    bool retake = false;            // the upstream removes duplicates
    std::string_view pinned_reply;  // for a job: the answer to every repeat
};

// Calls `on_taken`, if there is one, within the transaction.
void take_key(Transaction& transaction, const Key& key, const KeyWish& wish, KeyFinding& finding,
              const std::function<void()>& on_taken = {});
void find_key(Transaction& transaction, const Key& key, KeyFinding& finding);

enum class KeyEnd : std::uint8_t { free, done, unknown };

// It also ends a claim that was given up for dead, unless the key has been taken or resolved since.
void end_key(Transaction& transaction, const Key& key, Claim claim, KeyEnd end, std::string_view reply);
void unpin_key(Transaction& transaction, std::string_view slot, std::string_view owner);

// These wait for their results.

void orphan_keys(Transaction& transaction, std::int64_t dead_process);
// Whether more may be left.
bool purge_keys(Transaction& transaction);

struct UnknownKey {
    std::string id;
    std::string route;
    std::string name;
    std::string summary;
    Instant created = 0;
};

std::vector<UnknownKey> unknown_keys(Transaction& transaction, std::int64_t most);
std::int64_t count_unknown_keys(Transaction& transaction);
// With no reply, the write was not executed. False if no unknown key has the id.
bool resolve_key(Transaction& transaction, std::string_view id, const std::optional<std::string>& reply);

}  // namespace stopbank::store
