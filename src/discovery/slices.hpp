#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "discovery/target.hpp"

namespace stopbank::discovery {

// One Kubernetes service's EndpointSlices: filled from the pages of a list, then kept up by a watch.
// It does no I/O, takes any bytes, and throws only BadReply.
class Slices {
public:
    enum class Progress : std::uint8_t { unchanged, changed, expired };

    // A slice's share of the answer.
    struct Slice {
        std::vector<Target> targets;
        std::uint64_t skipped = 0;
        std::string port_problem;  // why its endpoints cannot be called
    };

    // `port` is a name, a number, or empty for the only one.
    explicit Slices(std::string port) : port_(std::move(port)) {}

    // Returns the token for the next page; empty after the last.
    [[nodiscard]] std::string add_page(std::string_view body);

    // Applies and removes the whole lines at the front of `stream`. After `expired`, list again.
    [[nodiscard]] Progress add_events(std::string& stream);

    // Where a watch resumes.
    [[nodiscard]] const std::string& version() const { return version_; }

    // Throws when there are endpoints, but none with the wanted port.
    [[nodiscard]] Answer answer() const;

private:
    [[nodiscard]] Progress add_event(std::string_view line);
    void put(std::string_view name, Slice slice);
    void remove(std::string_view name);

    std::string port_;
    std::string version_;
    std::map<std::string, Slice, std::less<>> slices_;
    std::size_t entries_ = 0;  // slices and their targets
};

}  // namespace stopbank::discovery
