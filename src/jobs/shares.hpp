#pragma once

// Whose a route's waiting jobs are, and so how long each tenant's next one would wait. Tenants take turns, so
// a job waits behind its own tenant's, which go at the speed that the other tenants leave, or else at a fair
// share.
//
// The counts come from a census of the store, and what this process has admitted since. Every gateway serves
// tenants in the same proportions, so this one's attempts stand for all.

#include <map>
#include <optional>
#include <string>

#include "store/jobs.hpp"

namespace stopbank::jobs {

struct Submitter {
    std::string_view tenant;  // as the census names it
    double weight = 1;
};

class Shares {
public:
    // With so many, taking turns is much like one line, and they are no longer told apart.
    static constexpr std::int64_t most_tenants = 10'000;

    void on_admitted(const Submitter& submitter);
    void on_attempt(std::string_view tenant);
    // Older attempts now count for this much less.
    void fade(double factor);

    // A census accounts for what had been admitted when it began. One that fails does not end.
    void begin_census();
    void end_census(const store::Census& census);

    struct Speeds {
        double capacity = 0;    // jobs a second, while some wait
        double throughput = 0;  // lately
    };
    // In seconds from the last census. Absent if there are too many tenants.
    [[nodiscard]] std::optional<double> wait(const Submitter& submitter, const Speeds& speeds) const;

private:
    struct Tenant {
        double weight = 1;
        std::int64_t waiting = 0;
        std::int64_t admitted = 0;  // of those, since the census began
        double attempts = 0;
    };

    Tenant* find_or_add(std::string_view tenant);

    std::map<std::string, Tenant, std::less<>> tenants_;  // those that wait, or were lately served
    // Sums over them.
    double weight_ = 0;
    double attempts_ = 0;
    std::int64_t waiting_tenants_ = 0;
};

}  // namespace stopbank::jobs
