#pragma once

// One process's side of the fleet: what it reports, and which shares it enforces. Told the time, and safe to
// call from any thread that holds no other lock of the policies.
//
// It never enforces more than its last report or its entry says. A lease runs from the moment a report was
// made, which is before any allocator can begin to count the silence that follows that report.

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "policy/fleet_terms.hpp"
#include "stopbank/settings.hpp"

namespace stopbank::policy {

// A rate limit may promise a token this far ahead. Reports are further apart, so by the time that one
// confirms a smaller share, what was promised under the larger has been spent.
inline constexpr Duration longest_promise = std::chrono::milliseconds(100);

// Where a share takes effect.
class Meter {
public:
    struct Portion {
        Amount amount;
        std::int64_t tokens = 0;  // that come with it
    };

    virtual ~Meter() = default;
    // Returns the unspent tokens that no longer fit.
    virtual ByLine<std::int64_t> enforce(const ByLine<Portion>& portions, TimePoint now) = 0;
    // Called once for each report. A meter that returns nothing is dormant, and gives up its share.
    virtual ByLine<Usage> read(TimePoint now) = 0;
    // How long the work that it admits usually lasts, at most.
    [[nodiscard]] virtual Duration work_time(TimePoint /*now*/) const { return {}; }
};

class Lease {
public:
    enum class State : std::uint8_t {
        joining,  // has had no answer yet
        cold,     // the same, and serves on `cold_share`
        leased,
        cut_off,  // serves on its floors
        overdue,  // the others may have forgotten it
    };

    struct Limit {
        Terms terms;
        std::shared_ptr<Meter> meter;
        std::int64_t slots_alone = 0;  // that it takes without a lease, whatever its floor
    };

    struct Summary {
        Amount total;
        Amount share;
        Amount used;
    };

    // Limits that stay keep their shares. The others' meters are not touched again.
    void configure(const FleetSettings& settings, ByLimit<Limit> limits, TimePoint now);
    [[nodiscard]] std::shared_ptr<Meter> meter(std::string_view limit) const;

    // Each report is followed by one of the next two, and then by `pause` before another.
    [[nodiscard]] Report report(TimePoint now);
    void on_answer(const Entry& entry, TimePoint now);
    void on_failure(TimePoint now);
    [[nodiscard]] Duration pause() const;

    // Phases only advance. One that retires has no floors, and one that is gone has nothing.
    void enter(Phase phase, TimePoint now);

    // Brings the meters up to date first. A worker asks before it starts work, because after the process has
    // been frozen, it may be the first thread to run.
    [[nodiscard]] bool lapsed(TimePoint now) {
        if (now < ends_.load(std::memory_order_acquire)) return false;
        if (now >= review_at_.load(std::memory_order_acquire)) review(now);
        return true;
    }

    [[nodiscard]] State state(TimePoint now);
    // It has, or has had, shares to serve on.
    [[nodiscard]] bool ready() const;
    [[nodiscard]] ByLimit<Summary> summary() const;

private:
    struct Holding {
        Share share;
        TimePoint since;          // it has had some slots, or else none
        std::int64_t tokens = 0;  // granted, and not yet handed to the meter
        std::int64_t returned = 0;
    };
    struct Held : Limit {
        ByLine<Holding> lines;  // always has `everyone`
        Amount enforced;
        Amount used;
        bool dormant = false;
    };

    void review(TimePoint now);
    [[nodiscard]] State state_at(TimePoint now) const;
    void adopt(const Entry& entry, TimePoint now);
    void enforce(TimePoint now, bool hand_back = false);
    [[nodiscard]] Amount allowed(const Held& limit, const Share& share) const;

    std::atomic<TimePoint> ends_ = TimePoint::min();
    std::atomic<TimePoint> review_at_ = never;

    mutable std::mutex mutex_;
    FleetSettings settings_;
    ByLimit<Held> limits_;
    Phase phase_ = Phase::starting;
    State state_ = State::joining;
    std::int64_t beat_ = 0;
    std::int64_t seen_ = 0;
    std::int64_t processes_ = 1;
    TimePoint latest_;
    TimePoint reported_at_;
    struct {
        Duration lease{};
        Duration forget_after{};
    } promised_;  // in the last report; a reload may have changed the settings since
    TimePoint lease_ends_ = TimePoint::min();
    TimePoint forgotten_at_ = never;
    TimePoint first_granted_at_ = never;
    bool cold_ = false;
    bool ready_ = false;
};

}  // namespace stopbank::policy
