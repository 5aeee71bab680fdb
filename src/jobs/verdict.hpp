#pragma once

// What an attempt means for its job.

#include "config/config.hpp"
#include "stopbank/random.hpp"
#include "store/jobs.hpp"

namespace stopbank::jobs {

// An attempt that the upstream may have seen.
struct Attempted {
    std::int64_t number = 1;
    bool repeatable = false;
    unsigned status = 0;  // 0 if no reply came
    bool unprocessed = false;
    bool broke_off = false;
    std::optional<Duration> retry_after;
};

// All but the reply.
store::JobEnd judge(const Attempted& attempt, const config::Jobs& settings, Random& random);

// Whether the service should get fewer jobs for now.
bool shows_trouble(const Attempted& attempt);

}  // namespace stopbank::jobs
