#pragma once

#include <map>
#include <string>

#include "store/database.hpp"

namespace stopbank::store {

// The right to finish some work. A process never uses a fence twice, so whatever is written under a claim
// that has since passed to anyone, even the same process, changes nothing.
struct Claim {
    std::int64_t holder = 0;
    std::int64_t fence = 0;
};

// A route's jobs, counted; or a change to those counts.
struct Tally {
    std::int64_t waiting = 0;
    std::int64_t running = 0;
    std::int64_t unknown = 0;
    std::int64_t bytes = 0;      // of those that wait or run
    std::int64_t completed = 0;  // ever, by a delivery

    Tally& operator+=(const Tally& change) {
        waiting += change.waiting;
        running += change.running;
        unknown += change.unknown;
        bytes += change.bytes;
        completed += change.completed;
        return *this;
    }
};

// What the pieces of work in one commit share.
struct Transaction {
    Transaction(Database& in, std::int64_t by, Instant at) : database(in), process(by), now(at) {
        in.begin();
    }

    // Writes the changes to the tallies too.
    void commit();

    Database& database;
    std::int64_t process;
    Instant now;
    std::map<std::string, Tally, std::less<>> changes;  // by route
    bool erased_secrets = false;
};

}  // namespace stopbank::store
