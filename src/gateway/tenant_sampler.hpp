#pragma once

// Who sends the requests, in bounded memory and for a nanosecond or two a request.
//
// One worker offers every request, and a reader takes the samples about once a second. The first requests
// after that are all kept; then ever fewer are, at random gaps. A sample stands for the requests of its gap,
// so the sum of a tenant's weights estimates its requests without bias.

#include <array>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <vector>

#include "gateway/stats.hpp"
#include "stopbank/random.hpp"

namespace stopbank::gateway {

struct TenantSample {
    const RouteStats* route = nullptr;  // only to compare: it may be gone
    std::size_t hash = 0;               // of the whole name
    std::uint32_t weight = 0;
    Outcome outcome = Outcome::useful;
    bool shortened = false;
    std::uint8_t size = 0;
    std::array<char, 48> start{};  // enough for an IPv6 address or a UUID

    [[nodiscard]] std::string_view name() const { return {start.data(), size}; }
};

class TenantSampler {
public:
    void offer(std::string_view tenant, const RouteStats& route, Outcome outcome) {
        if (--countdown_ == 0) keep(tenant, route, outcome);
    }

    // From any thread.
    void move_to(std::vector<TenantSample>& samples);

private:
    void keep(std::string_view tenant, const RouteStats& route, Outcome outcome);

    std::uint32_t countdown_ = 1;
    std::uint32_t gap_ = 1;
    Random random_{1};
    std::mutex mutex_;
    std::vector<TenantSample> samples_;
};

}  // namespace stopbank::gateway
