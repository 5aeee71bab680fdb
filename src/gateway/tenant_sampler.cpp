#include "gateway/tenant_sampler.hpp"

#include "gateway/text_map.hpp"

namespace stopbank::gateway {
namespace {

// The mean gap doubles after each batch. At 100,000 requests a second, about 1,200 are kept.
constexpr std::size_t batch = 128;
constexpr std::size_t most_doublings = 10;
// Reached at about 900,000 requests a second on one worker, or when nobody reads.
constexpr std::size_t most_samples = 2048;

}  // namespace

void TenantSampler::keep(std::string_view tenant, const RouteStats& route, Outcome outcome) {
    TenantSample sample{.route = &route, .hash = TextHash()(tenant), .weight = gap_, .outcome = outcome};
    sample.size = static_cast<std::uint8_t>(tenant.copy(sample.start.data(), sample.start.size()));
    sample.shortened = sample.size < tenant.size();

    const std::lock_guard lock(mutex_);
    if (samples_.size() < most_samples) samples_.push_back(sample);
    const std::uint32_t mean_gap = 1U << std::min(samples_.size() / batch, most_doublings);
    countdown_ = gap_ = 1 + random_.below(2 * mean_gap - 1);
}

void TenantSampler::move_to(std::vector<TenantSample>& samples) {
    const std::lock_guard lock(mutex_);
    samples.append_range(samples_);
    samples_.clear();
}

}  // namespace stopbank::gateway
