#pragma once

// One subscription at work on the directory's thread: its source, the lookups of the names that the source
// gives, and the roster that both report to.
//
// - `lookups_` has the same names as the roster, each either being looked up or timed to be.
// - Listings are published from a timer, so a burst of changes costs one merge.

#include <functional>
#include <map>
#include <memory>

#include "discovery/pacing.hpp"
#include "discovery/resolver.hpp"
#include "discovery/roster.hpp"
#include "discovery/source.hpp"

namespace stopbank::discovery {

class Feed final : private Sink {
public:
    Feed(Reactor& reactor, const config::Discovery& settings, std::function<void(const Listing&)> on_listing);

private:
    struct NameLookup {
        NameLookup(Feed& feed, const std::string& name)
            : polling(feed.refresh_), timer(feed.reactor_, [&feed, name] { feed.look_up(name); }) {}

        Polling polling;
        Timer timer;
    };

    void answer(Answer answer) override;
    void fail(std::string error) override;

    void track_names();
    void look_up(const std::string& name);
    void confirm_later();
    void publish_soon();

    Reactor& reactor_;
    std::optional<Duration> refresh_;
    std::function<void(const Listing&)> on_listing_;
    Roster roster_;
    Resolver resolver_;
    Resolver source_resolver_;  // apart, so that the source never queues behind its endpoints' names
    std::map<std::string, NameLookup> lookups_;
    TimePoint published_at_;
    std::optional<TimePoint> unpublished_since_;
    Timer publish_;
    Timer confirm_;
    std::unique_ptr<Source> source_;  // last, since it uses the rest
};

}  // namespace stopbank::discovery
