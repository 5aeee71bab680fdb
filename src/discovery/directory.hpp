#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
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
    Directory(const Directory&) = delete;
    Directory& operator=(const Directory&) = delete;

    // `on_listing` runs on the directory's thread after lookups, at most ten times a second, and every second
    // under a quiet watch; the endpoints are often unchanged. For a list of numeric addresses it runs once,
    // before `follow` returns. Any thread may call this, and a subscription may outlive the directory.
    [[nodiscard]] std::unique_ptr<Subscription> follow(const config::Discovery& discovery,
                                                       std::function<void(const Listing&)> on_listing);

private:
    class Thread;

    std::once_flag started_;
    std::shared_ptr<Thread> thread_;
};

}  // namespace stopbank::discovery
