#include "store/transaction.hpp"

namespace stopbank::store {

void Transaction::commit() {
    database.settle();
    for (const auto& [route, change] : changes) {
        database.send(
            R"(INSERT INTO stopbank_backlogs AS b (route, process, waiting, running, unknown, bytes, completed)
                         VALUES ($1, $2, $3, $4, $5, $6, $7)
                         ON CONFLICT (route, process) DO UPDATE SET waiting = b.waiting + $3,
                         running = b.running + $4, unknown = b.unknown + $5, bytes = b.bytes + $6,
                         completed = b.completed + $7)",
            {route, process, change.waiting, change.running, change.unknown, change.bytes, change.completed});
    }
    database.commit();
}

}  // namespace stopbank::store
