#pragma once

// Heeds a run of 429 or 503 replies that carry Retry-After: until that time, attempts are held back but
// for a trickle of probes, and the first good reply ends the hold. A run that one tenant earned holds only
// that tenant. Any thread may call; a race moves the start or end of a hold by an attempt or two.

#include <atomic>
#include <cstdint>
#include <optional>

#include "stopbank/call.hpp"

namespace stopbank::policy {

class Backpressure {
public:
    struct Delay {
        TimePoint until;
        bool probe = false;  // then it may go, even if the hold is still on
    };

    void on_reply(const Reply& reply, TenantId tenant, TimePoint sent, TimePoint now) {
        if ((reply.status == 429 || reply.status == 503) && reply.retry_after > Duration::zero()) {
            on_pushback(*reply.retry_after, tenant, now);
        } else if (run_.load(std::memory_order_relaxed) != 0) {
            on_acceptance(tenant, sent, now);
        }
    }

    [[nodiscard]] bool holds(TenantId tenant, TimePoint now) const {
        return now < until_.load(std::memory_order_relaxed) && concerns(tenant);
    }
    // Books the next probe if that comes before both `latest` and the end of the hold.
    [[nodiscard]] Delay delay(TimePoint latest, TimePoint now);

private:
    static constexpr TenantId everyone = 0;

    void on_pushback(Duration retry_after, TenantId tenant, TimePoint now);
    void on_acceptance(TenantId tenant, TimePoint sent, TimePoint now);
    [[nodiscard]] bool concerns(TenantId tenant) const;

    std::atomic<TimePoint> until_ = TimePoint::min();
    std::atomic<std::uint32_t> run_ = 0;
    std::atomic<TenantId> tenant_ = everyone;
    std::atomic<TimePoint> run_began_{};
    std::atomic<TimePoint> next_probe_ = TimePoint::min();
};

}  // namespace stopbank::policy
