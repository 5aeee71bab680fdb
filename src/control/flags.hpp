#pragma once

// The flags that the file declares. One that an operator has set keeps that value, whatever the file says,
// until it is reset.

#include <optional>

#include "admin/controls.hpp"
#include "gateway/generation.hpp"
#include "store/flags.hpp"
#include "store/store.hpp"

namespace stopbank::control {

class Flags {
public:
    using Values = store::FlagValues;

    // `store` may be null. `inherited` are the settings of a process that this one takes over from.
    // In a fleet the stored ones come through `follow`.
    Flags(store::Store* store, const Values& inherited, bool in_fleet);

    void declare(const Values& declared);
    // No value goes back to the file's.
    admin::FlagChange set(const std::string& name, std::optional<bool> enabled, std::string_view by);
    // Takes on what other replicas have changed. The store was read no earlier than `asked`.
    void follow(const Values& stored, TimePoint asked);

    [[nodiscard]] const gateway::FlagTable& table() const { return table_; }
    [[nodiscard]] Values values() const;
    [[nodiscard]] const Values& settings() const { return settings_; }

private:
    bool apply(const std::string& name, std::string_view by);

    store::Store* store_;
    Values declared_;
    Values settings_;
    Values stored_;  // as last read or written
    TimePoint written_at_;
    gateway::FlagTable table_;
};

}  // namespace stopbank::control
