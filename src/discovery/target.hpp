#pragma once

// What a source says of a service, before any name in it is resolved.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stopbank::discovery {

// Twenty times the size of service that is measured. A registry that lists more has gone wrong.
inline constexpr std::size_t max_targets = 100'000;
inline constexpr const char* too_many_targets = "the service has more than 100,000 entries";

struct Target {
    std::string host;  // a canonical numeric address, or a name
    bool named = false;
    std::uint16_t port = 0;
    std::uint32_t weight = 1;
    std::uint32_t priority = 0;  // only the lowest number that has an address is used
    std::string authority;       // becomes EndpointSpec::host

    bool operator==(const Target&) const = default;
};

struct Answer {
    std::vector<Target> targets;
    std::uint64_t skipped = 0;  // malformed entries
    std::string why_empty;      // when the likely cause is a mistake in the configuration
    bool standing = false;      // it holds until the source speaks again, as under a watch
};

// A reply that is unusable as a whole. The text never quotes the reply.
class BadReply : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// For an entry from a registry; absent unless it is something that can be called.
[[nodiscard]] std::optional<Target> make_target(std::string_view host, std::int64_t port);

}  // namespace stopbank::discovery
