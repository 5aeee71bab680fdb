#pragma once

// An endpoint as the balancer sees it. Permits count `outstanding`; endpoint health writes the rest.

#include <atomic>
#include <cstdint>
#include <limits>
#include <utility>

#include "policy/vitals.hpp"
#include "stopbank/detail/call_parts.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::policy {

class Instance final : public Endpoint {
public:
    static constexpr std::uint32_t no_window = std::numeric_limits<std::uint32_t>::max();

    explicit Instance(EndpointSpec spec) : Endpoint(std::move(spec)) {}
    using Endpoint::retire;

    [[nodiscard]] EndpointMask bit() const { return EndpointMask{1} << position % 64; }
    [[nodiscard]] bool answered_since(TimePoint time) const { return answered_at.load() >= time; }

    std::atomic<std::uint32_t> outstanding = 0;
    // Below 1 it is rationed: it gets at most this part of its weight's share, however idle it looks.
    std::atomic<float> ration = 1;
    std::atomic<std::uint32_t> window = no_window;  // the most outstanding, while it is rationed
    std::atomic<std::uint32_t> position = 0;        // in its upstream's list
    std::atomic<TimePoint> answered_at = TimePoint::min();
    std::atomic<bool> ejected = false;

    Vitals vitals;  // guarded by the upstream's lock
};

}  // namespace stopbank::policy
