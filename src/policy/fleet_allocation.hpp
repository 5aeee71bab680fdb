#pragma once

// One round of a fleet's allocation. Pure.
//
// The invariant: for each line of each limit, what a process may be using is at most its reservation, and no
// round raises a reservation unless all of them together then fit in the total. It holds because
//
//  - a process's shares change only once it has confirmed the last change, so it obeys either what its report
//    says or what its entry says, and the larger of the two is reserved, or its true use if that is larger;
//  - a silent process's reservation falls to its floors only when the store already says `revoked`, so that
//    coming back cannot revive the old shares, and when its lease and its work have run out;
//  - the store takes a plan whole, and only if no other round has begun since its rows were read. Reports
//  that
//    came in meanwhile do no harm: between changes of its entry, what a process may use can only fall.

#include <vector>

#include "policy/fleet_terms.hpp"

namespace stopbank::policy {

struct Plan {
    std::vector<std::pair<MemberId, Entry>> changed;
    std::map<MemberId, std::int64_t> removed;  // each only if its beat is still this
    TokenPools pools;
};

struct Reading {
    std::int64_t round = 0;
    std::vector<Row> rows;
    TokenPools pools;
};

// `unheard[i]` is a time, since the last round, in which `rows[i]` is known not to have reported.
Plan allocate(const Reading& reading, const std::vector<Duration>& unheard);

// What has been observed of the row's present report.
inline Vigil vigil_of(const Row& row) {
    return row.entry.vigil.beat == row.report.beat ? row.entry.vigil : Vigil{.beat = row.report.beat};
}

// Times the others' silence on this process's own clock, from one of its rounds to the next.
class Allocator {
public:
    // The store was read at some moment between `asked` and `answered`.
    [[nodiscard]] Plan plan(const Reading& reading, TimePoint asked, TimePoint answered);

private:
    std::int64_t round_ = -1;
    TimePoint answered_;
    std::map<MemberId, std::int64_t> beats_;
};

}  // namespace stopbank::policy
