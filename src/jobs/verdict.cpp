#include "jobs/verdict.hpp"

#include <algorithm>
#include <cmath>

namespace stopbank::jobs {
namespace {

using enum store::JobState;

// To a repeat, 409 is how an upstream that removes duplicates says that the first is still running.
bool is_passing(const Attempted& attempt) {
    return attempt.status == 0 || attempt.broke_off || attempt.status >= 500 || attempt.status == 408 ||
           attempt.status == 429 || (attempt.status == 409 && attempt.number > 1);
}

Duration delay_after(const Attempted& attempt, const config::Jobs& settings, Random& random) {
    const double doubled =
        to_seconds(settings.backoff) * std::exp2(std::min<std::int64_t>(attempt.number - 1, 40));
    const Duration backoff =
        from_seconds(std::min(doubled, to_seconds(settings.max_backoff)) * random.between(0.5, 1));
    return std::min(attempt.retry_after.value_or(Duration::zero()), settings.max_backoff) + backoff;
}

}  // namespace

store::JobEnd judge(const Attempted& attempt, const config::Jobs& settings, Random& random) {
    store::JobEnd end{.attempts = attempt.number, .status = attempt.status};
    if (attempt.status == 0) end.note = "it was sent, and no answer came";
    const bool worth_another = attempt.unprocessed || (attempt.repeatable && is_passing(attempt));
    if (worth_another && attempt.number < settings.attempts) {
        end.state = delayed;
        end.delay = delay_after(attempt, settings, random);
    } else if (attempt.status == 0) {
        end.state = unknown;
    } else {
        end.state = attempt.status < 400 && !attempt.unprocessed ? succeeded : failed;
        if (worth_another && end.state == failed) end.note = "its attempts are used up";
    }
    return end;
}

bool shows_trouble(const Attempted& attempt) {
    return attempt.status == 0 || attempt.status == 429 || (attempt.status >= 502 && attempt.status <= 504);
}

}  // namespace stopbank::jobs
