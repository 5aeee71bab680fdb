#pragma once

// One process's dealings with its fleet's tables. Blocks, and throws what the database throws.
//
// No lock is held from one round trip to the next, so a process that freezes holds up nobody. Whoever began
// the last round of allocation begins the next; another takes over when it is late. That is the only use of
// the store's clock, and it cannot affect the bound: a plan is written only if its round is still the latest.

#include "policy/fleet_allocation.hpp"
#include "policy/fleet_lease.hpp"
#include "store/flags.hpp"

namespace stopbank::fleet {

class Link {
public:
    Link(std::string fleet, std::shared_ptr<policy::Lease> lease);

    // Once on each connection.
    void open(store::Database& database) const;
    // Reports, hands the answer to the lease, and allocates if it is this process's turn. Returns the flags.
    store::FlagValues renew(store::Database& database);
    void say_goodbye(store::Database& database);

    [[nodiscard]] std::vector<policy::Row> rows(store::Database& database) const;
    // Unless it has reported since the row was read.
    bool remove(store::Database& database, const policy::Row& row) const;

private:
    void send_report(store::Database& database, store::Database::Handler handler);
    void allocate(store::Database& database, const store::Row& round);

    std::string fleet_;
    policy::MemberId member_;
    std::shared_ptr<policy::Lease> lease_;
    policy::Allocator allocator_;
};

}  // namespace stopbank::fleet
