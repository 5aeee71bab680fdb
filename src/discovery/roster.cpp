#include "discovery/roster.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <tuple>
#include <utility>

namespace stopbank::discovery {

void Roster::answer(Answer answer, TimePoint now) {
    const bool same = answer_ && answer_->targets == answer.targets;
    listing_.skipped = answer.skipped;
    answer_ = std::move(answer);
    error_.clear();
    confirm(now);
    if (same) return;
    changed_ = true;
    track_names();
}

void Roster::confirm(TimePoint now) {
    answered_at_ = heard_at_ = now;
}

void Roster::fail(std::string error) {
    error_ = std::move(error);
    empty_since_.reset();
    ++listing_.failures;
}

void Roster::resolved(const std::string& name, Resolution resolution, TimePoint now) {
    const auto found = names_.find(name);
    if (found == names_.end()) return;
    Name& entry = found->second;
    if (!std::exchange(entry.looked_up, true)) --not_looked_up_;
    entry.known = resolution.error.empty();
    entry.problem = std::move(resolution.error);
    if (!entry.known) {
        entry.empty_since.reset();
        ++listing_.failures;
        return;
    }

    heard_at_ = now;
    if (resolution.addresses.empty()) entry.problem = no_such_name;
    if (resolution.addresses.empty() && !entry.addresses.empty()) {
        const TimePoint since = entry.empty_since.value_or(now);
        entry.empty_since = since;
        if (now - since < empty_grace_) return;
        // If this leaves the list empty, its grace time has been served already.
        empty_since_ = since;
    }
    entry.empty_since.reset();
    entry.confirmed_at = now;
    changed_ = changed_ || entry.addresses != resolution.addresses;
    entry.addresses = std::move(resolution.addresses);
}

const Listing& Roster::listing() {
    if (std::exchange(changed_, false)) {
        auto merged = merge();
        doubting_ = merged.empty();
        if (!doubting_) {
            listing_.endpoints = std::move(merged);
            empty_since_.reset();
        }
    }
    if (doubting_ && believes_empty()) {
        doubting_ = false;
        listing_.endpoints.emplace();
    }
    if (!doubting_) {
        listing_.confirmed_at = answered_at_;
        for (const auto& [name, entry] : names_) {
            if (entry.addresses.empty()) continue;
            listing_.confirmed_at = std::min(listing_.confirmed_at, entry.confirmed_at);
        }
    }
    listing_.error = problem();
    return listing_;
}

void Roster::track_names() {
    Names current;
    for (const Target& target : answer_.value().targets) {
        if (!target.named) continue;
        current.insert(names_.extract(target.host));
        current.try_emplace(target.host);
    }
    names_ = std::move(current);
    not_looked_up_ = std::ranges::count_if(names_, [](const auto& name) { return !name.second.looked_up; });
}

std::vector<EndpointSpec> Roster::merge() const {
    std::vector<EndpointSpec> endpoints;
    auto priority = std::numeric_limits<std::uint32_t>::max();
    for (const Target& target : answer_.value().targets) {
        const auto addresses = target.named ? std::span<const std::string>(names_.at(target.host).addresses)
                                            : std::span(&target.host, 1);
        if (addresses.empty() || target.priority > priority) continue;
        if (target.priority < std::exchange(priority, target.priority)) endpoints.clear();
        for (const std::string& address : addresses) {
            endpoints.push_back({config::HostPort{address, target.port}.text(), target.authority,
                                 target.weight, target.named ? target.host : ""});
        }
    }
    // Of two entries for one address, the heavier stays.
    std::ranges::sort(endpoints, [](const EndpointSpec& a, const EndpointSpec& b) {
        return std::tie(a.address, b.weight, a.host) < std::tie(b.address, a.weight, b.host);
    });
    const auto same_address = [](const auto& a, const auto& b) { return a.address == b.address; };
    endpoints.erase(std::unique(endpoints.begin(), endpoints.end(), same_address), endpoints.end());
    return endpoints;
}

bool Roster::believes_empty() {
    const auto known = [](const auto& name) { return name.second.known; };
    if (!error_.empty() || !std::ranges::all_of(names_, known)) {
        empty_since_.reset();
        return false;
    }
    if (!listing_.endpoints || listing_.endpoints->empty()) return true;
    const TimePoint since = empty_since_.value_or(heard_at_);
    empty_since_ = since;
    return heard_at_ - since >= empty_grace_;
}

std::string Roster::problem() const {
    if (!error_.empty() || !answer_) return error_;
    for (const auto& [name, entry] : names_) {
        if (!entry.looked_up) return name + ": still waiting for DNS";
        if (!entry.problem.empty()) return name + ": " + entry.problem;
    }
    if (!doubting_) return answer_->why_empty;
    return (answer_->why_empty.empty() ? "no usable instance is listed" : answer_->why_empty) +
           "; the last list stays until that has lasted for empty_grace";
}

}  // namespace stopbank::discovery
