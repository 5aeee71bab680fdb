#pragma once

// What the admin port can see and do.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fleet/view.hpp"
#include "gateway/generation.hpp"
#include "gateway/reserves.hpp"

namespace stopbank::jobs {
class Desk;
}

namespace stopbank::admin {

struct DiscoveryView {
    bool listed = false;
    Duration age{};  // since the source last vouched for the list; zero for one that cannot change
    std::string error;
    std::uint64_t failures = 0;
    std::uint64_t skipped = 0;
};

// The gateway's own resources.
struct ReservesView {
    std::int64_t memory_used = 0;
    std::int64_t memory_allowed = 0;
    std::string_view memory_source;  // what sets the allowance
    Duration lag{};
    gateway::Reserves::Counts refused{};
    gateway::Reserves::Counts refused_lately{};
    std::uint64_t closed = 0;  // connections, for want of memory
};

// The whole process at one moment.
struct View {
    TimePoint now;
    std::shared_ptr<const gateway::Generation> generation;
    const gateway::ReplyCache* cache = nullptr;
    jobs::Desk* desk = nullptr;            // if there is a store
    std::vector<DiscoveryView> discovery;  // in the order of the generation's services
    std::map<std::string, bool, std::less<>> flags;
    bool ready = false;
    bool draining = false;
    std::size_t workers = 0;
    std::uint32_t connections = 0;
    std::uint64_t refused_reloads = 0;
    std::uint64_t dropped_log_lines = 0;
    ReservesView reserves{};
    // Gives nothing without a fleet.
    std::function<std::optional<fleet::View>(bool with_replicas)> fleet;
};

struct FlagChange {
    bool enabled = false;
    std::string store_error;  // the change is in force, but will not survive a restart
};

class Controls {
public:
    // Why the process should get no traffic; empty when it should.
    [[nodiscard]] virtual std::string unready_reason() const = 0;
    [[nodiscard]] virtual View view() const = 0;
    // For a flag that the file declares. No value goes back to the file's.
    virtual FlagChange set_flag(const std::string& name, std::optional<bool> enabled,
                                std::string_view by) = 0;
    // `done` gets the faults, or an empty text once the new file is in force.
    virtual void reload(std::function<void(const std::string&)> done) = 0;
    virtual void forget_replica(const std::string& replica,
                                std::function<void(const fleet::Forgetting&)> done) = 0;

protected:
    ~Controls() = default;
};

}  // namespace stopbank::admin
