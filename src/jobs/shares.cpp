#include "jobs/shares.hpp"

#include <algorithm>

namespace stopbank::jobs {
namespace {

// A tenant whose last attempt has faded to this has left.
constexpr double least_attempts = 0.5;

}  // namespace

Shares::Tenant* Shares::find_or_add(std::string_view tenant) {
    if (const auto found = tenants_.find(tenant); found != tenants_.end()) return &found->second;
    if (std::ssize(tenants_) >= most_tenants) return nullptr;
    Tenant& added = tenants_[std::string(tenant)];
    weight_ += added.weight;
    return &added;
}

void Shares::on_admitted(const Submitter& submitter) {
    Tenant* tenant = find_or_add(submitter.tenant);
    if (tenant == nullptr) return;
    weight_ += submitter.weight - tenant->weight;
    tenant->weight = submitter.weight;
    waiting_tenants_ += tenant->waiting == 0 ? 1 : 0;
    ++tenant->waiting;
    ++tenant->admitted;
}

void Shares::on_attempt(std::string_view tenant) {
    ++attempts_;
    if (Tenant* served = find_or_add(tenant)) ++served->attempts;
}

void Shares::fade(double factor) {
    attempts_ *= factor;
    for (auto& [name, tenant] : tenants_) tenant.attempts *= factor;
}

void Shares::begin_census() {
    for (auto& [name, tenant] : tenants_) tenant.admitted = 0;
}

void Shares::end_census(const store::Census& census) {
    std::erase_if(tenants_, [&](const auto& entry) {
        return entry.second.admitted == 0 && entry.second.attempts < least_attempts &&
               !census.contains(entry.first);
    });
    for (auto& [name, tenant] : tenants_) tenant.waiting = tenant.admitted;
    for (const auto& [name, queued] : census) {
        if (Tenant* tenant = find_or_add(name)) tenant->waiting += queued;
    }
    weight_ = 0;
    waiting_tenants_ = 0;
    for (const auto& [name, tenant] : tenants_) {
        weight_ += tenant.weight;
        waiting_tenants_ += tenant.waiting > 0 ? 1 : 0;
    }
}

std::optional<double> Shares::wait(const Submitter& submitter, const Speeds& speeds) const {
    if (std::ssize(tenants_) >= most_tenants) return std::nullopt;
    const auto found = tenants_.find(submitter.tenant);
    const Tenant own = found != tenants_.end() ? found->second : Tenant{.weight = 0};
    const double fair_share = submitter.weight / (weight_ - own.weight + submitter.weight);
    const double others_use = speeds.throughput * (attempts_ > 0 ? 1 - own.attempts / attempts_ : 1);
    const double speed = std::max(speeds.capacity * fair_share, speeds.capacity - others_use);
    const auto others_turns = static_cast<double>(waiting_tenants_ - (own.waiting > 0 ? 1 : 0));
    return static_cast<double>(own.waiting) / speed + others_turns / speeds.capacity;
}

}  // namespace stopbank::jobs
