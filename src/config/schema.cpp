#include "config/schema.hpp"

#include <array>

#include <fmt/format.h>

#include "config/text.hpp"

namespace stopbank::config {
namespace {

// What other gateways and libraries call our keys.
constexpr auto synonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"timeout", "deadline"},
    {"timeout", "connect_timeout"},
    {"per_try_timeout", "attempt_timeout"},
    {"retries", "retry"},
    {"retries", "attempts"},
    {"max_attempts", "attempts"},
    {"circuit_breaker", "breaker"},
    {"servers", "endpoints"},
    {"backends", "upstreams"},
    {"clusters", "upstreams"},
    {"backend", "upstream"},
    {"cluster", "upstream"},
    {"proxy_pass", "upstream"},
    {"prefix", "path"},
    {"priority", "class"},
    {"interval", "every"},
    {"ttl", "max_age"},
    {"bind", "listen"},
    {"listeners", "listen"},
    {"threads", "workers"},
});

constexpr std::size_t most_listed = 10;

}  // namespace

void Schema::add(const std::string& place, const std::string& key) {
    add_once(places_[place], key);
}

bool Schema::allows(std::string_view place, std::string_view key) const {
    const auto found = places_.find(place);
    return found != places_.end() && std::ranges::contains(found->second, key);
}

std::vector<std::string_view> Schema::keys_at(std::string_view place) const {
    std::vector<std::string_view> names;
    if (const auto found = places_.find(place); found != places_.end()) {
        names.assign(found->second.begin(), found->second.end());
    }
    return names;
}

Schema::Advice Schema::advise(std::string_view place, std::string_view key,
                              const std::vector<std::string_view>& absent) const {
    if (const std::size_t end = key.find_first_of(":= "); end != std::string_view::npos) {
        const std::string_view start = key.substr(0, end);
        if (allows(place, start)) return {"put a colon and a space before the value", std::string(start)};
    }
    if (trim(key) != key) return {"indent with plain spaces", std::string(trim(key))};

    auto meant = closest(key, absent);
    for (const auto& [theirs, ours] : synonyms) {
        if (theirs == key && std::ranges::contains(absent, ours)) meant = ours;
    }
    if (meant) return {fmt::format("did you mean \"{}\"?", *meant), std::string(*meant)};
    if (const auto homes = nearest_homes(place, key); !homes.empty()) {
        return {homes.front().empty() ? "it belongs at the top level"
                                      : fmt::format("it belongs under {}", fmt::join(homes, " or ")),
                std::string(key), std::string(homes.front())};
    }
    return {"the keys here are " + list_of(keys_at(place))};
}

// Of the places that allow the key, those that are fewest steps away.
std::vector<std::string_view> Schema::nearest_homes(std::string_view place, std::string_view key) const {
    const auto levels = [](std::string_view path) {
        return path.empty() ? std::vector<std::string_view>{} : split(path, '.');
    };
    const auto from = levels(place);
    std::vector<std::string_view> best;
    std::ptrdiff_t fewest = 0;
    for (const auto& [candidate, keys] : places_) {
        if (!allows(candidate, key)) continue;
        const auto to = levels(candidate);
        const auto [up, down] = std::ranges::mismatch(from, to);
        const std::ptrdiff_t steps = (from.end() - up) + (to.end() - down);
        if (!best.empty() && steps > fewest) continue;
        if (steps < fewest) best.clear();
        best.emplace_back(candidate);
        fewest = steps;
    }
    return best;
}

std::string join_path(std::string_view parent, std::string_view key) {
    std::string path(parent);
    if (!path.empty()) path += '.';
    return path.append(key);
}

std::string list_of(const std::vector<std::string_view>& words) {
    std::string list;
    for (std::size_t i = 0; i < words.size(); ++i) {
        if (i == most_listed) return list + ", ...";
        list += (i == 0 ? "" : ", ") + printable(words[i]);
    }
    return list;
}

}  // namespace stopbank::config
