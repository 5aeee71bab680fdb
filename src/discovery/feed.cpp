#include "discovery/feed.hpp"

#include <utility>

namespace stopbank::discovery {
namespace {

using namespace std::chrono_literals;

// Bounds what a churning registry can cost the subscriber to ten lists a second.
constexpr Duration publish_gap = 100ms;

// How long a list waits for new names. A healthy resolver needs far less; a silent one, far more.
constexpr Duration patience = 300ms;

// However short their TTLs, a service's names are not refreshed at more than 200 a second.
constexpr Duration time_per_name = 5ms;

}  // namespace

Feed::Feed(Reactor& reactor, const config::Discovery& settings,
           std::function<void(const Listing&)> on_listing)
    : reactor_(reactor),
      refresh_(settings.refresh),
      on_listing_(std::move(on_listing)),
      roster_(settings.empty_grace),
      resolver_(reactor, settings.resolvers),
      source_resolver_(reactor, settings.resolvers),
      publish_(reactor,
               [this] {
                   published_at_ = Reactor::now();
                   unpublished_since_.reset();
                   on_listing_(roster_.listing());
               }),
      confirm_(reactor, [this] {
          roster_.confirm(Reactor::now());
          confirm_later();
          publish_soon();
      }) {
    const SourceContext context{reactor, source_resolver_, *this, refresh_};
    source_ = std::visit([&](const auto& source) { return open_source(source, context); }, settings.source);
}

void Feed::answer(Answer answer) {
    if (answer.targets.size() > max_targets) {
        fail(too_many_targets);
        return;
    }
    if (answer.standing) confirm_later();
    roster_.answer(std::move(answer), Reactor::now());
    track_names();
    publish_soon();
}

void Feed::fail(std::string error) {
    confirm_.cancel();
    roster_.fail(std::move(error));
    publish_soon();
}

void Feed::track_names() {
    const auto is_gone = [&](const std::string& name) { return !roster_.names().contains(name); };
    std::erase_if(lookups_, [&](const auto& lookup) { return is_gone(lookup.first); });
    resolver_.drop_waiting(is_gone);
    for (const auto& [name, entry] : roster_.names()) {
        if (lookups_.try_emplace(name, *this, name).second) look_up(name);
    }
}

void Feed::look_up(const std::string& name) {
    resolver_.find_addresses(name, [this, name](Resolution resolution) {
        const auto found = lookups_.find(name);
        if (found == lookups_.end()) return;
        auto& [polling, timer] = found->second;
        const Duration wait = !resolution.addresses.empty()
                                  ? polling.after_answer(resolution.ttl, reactor_.random())
                                  : polling.after_failure(reactor_.random());
        timer.after(std::max(wait, time_per_name * std::ssize(lookups_)));
        roster_.resolved(name, std::move(resolution), Reactor::now());
        publish_soon();
    });
}

void Feed::confirm_later() {
    // On the whole second, so that all quiet feeds share one wake-up.
    confirm_.at(std::chrono::floor<std::chrono::seconds>(Reactor::now()) + 1s);
}

void Feed::publish_soon() {
    const TimePoint since = unpublished_since_.value_or(Reactor::now());
    unpublished_since_ = since;
    publish_.at(
        std::max(published_at_ + publish_gap, roster_.awaits_first_lookups() ? since + patience : since));
}

}  // namespace stopbank::discovery
