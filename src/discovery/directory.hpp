#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace stopbank::discovery {

// What is known of one upstream's instances.
struct Listing {
    std::optional<std::vector<EndpointSpec>> endpoints;  // the last good list, sorted; absent until the first
    TimePoint confirmed_at;                              // when the source last vouched for that list
    std::string error;                                   // why it cannot now; empty while it can
    std::uint64_t failures = 0;                          // lookups, since the start
    std::uint64_t skipped = 0;                           // malformed entries in the last answer
};

// Follows sources of endpoints, on a thread of its own that starts with the first source that needs one.
class Directory {
public:
    // Destroying it ends the calls: none is under way or to come once the destructor returns.
    class Subscription {
    public:
        virtual ~Subscription() = default;
    };

    Directory();
    ~Directory();

    // `on_listing` runs after each lookup, on the directory's thread. For a list of numeric addresses it runs
    // once, before `follow` returns.
    [[nodiscard]] std::unique_ptr<Subscription> follow(const config::Discovery& discovery,
                                                       std::function<void(const Listing&)> on_listing);
};

}  // namespace stopbank::discovery
