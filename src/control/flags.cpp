#include "control/flags.hpp"

#include "control/log.hpp"

namespace stopbank::control {

Flags::Flags(store::Store* store, const Values& inherited, bool in_fleet)
    : store_(store), settings_(inherited) {
    if (store_ == nullptr || in_fleet) return;
    const auto stored = std::make_shared<Values>();
    store_->perform([stored](store::Transaction& work) { *stored = store::read_flags(work.database); });
    settings_.merge(*stored);
}

void Flags::declare(const Values& declared) {
    declared_ = declared;
    std::erase_if(table_, [&](const auto& entry) { return !declared.contains(entry.first); });
    for (const auto& [name, enabled] : declared) {
        table_.try_emplace(name, std::make_shared<gateway::Flag>(enabled));
        apply(name, settings_.contains(name) ? "an earlier setting" : "the file");
    }
}

// An operator must be able to steer even when the disk is full, so the change does not wait on the store.
admin::FlagChange Flags::set(const std::string& name, std::optional<bool> enabled, std::string_view by) {
    settings_.erase(name);
    if (enabled) settings_.emplace(name, *enabled);
    admin::FlagChange change{.enabled = apply(name, by)};
    try {
        if (store_ != nullptr) {
            store_->perform(
                [=](store::Transaction& work) { store::write_flag(work.database, name, enabled); });
            written_at_ = net::read_clock();
            stored_.erase(name);
            if (enabled) stored_.emplace(name, *enabled);
        }
    } catch (const std::runtime_error& error) {
        change.store_error = error.what();
        log("flag {} will not survive a restart: {}", name, error.what());
    }
    return change;
}

void Flags::follow(const Values& stored, TimePoint asked) {
    if (asked < written_at_ || stored == stored_) return;
    const Values before = std::exchange(stored_, stored);
    for (const auto& [name, enabled] : before) {
        if (!stored.contains(name)) settings_.erase(name);
    }
    for (const auto& [name, enabled] : stored) {
        if (!before.contains(name) || before.at(name) != enabled) settings_[name] = enabled;
    }
    for (const auto& [name, enabled] : declared_) apply(name, "the fleet");
}

bool Flags::apply(const std::string& name, std::string_view by) {
    const bool enabled = (settings_.contains(name) ? settings_ : declared_).at(name);
    if (table_.at(name)->exchange(enabled) != enabled)
        log("flag {} is {}, set by {}", name, enabled ? "on" : "off", by);
    return enabled;
}

Flags::Values Flags::values() const {
    Values values;
    for (const auto& [name, flag] : table_) values.emplace(name, flag->load());
    return values;
}

}  // namespace stopbank::control
