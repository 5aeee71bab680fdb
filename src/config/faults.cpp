#include "config/faults.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include "config/load.hpp"

namespace stopbank::config {
namespace {

constexpr std::size_t most_shown = 20;  // about a screenful
constexpr std::size_t flood = 10 * most_shown;

}  // namespace

void Faults::add(Fault fault) {
    if (fault.at.line > last_line_) fault.at = {.line = last_line_};
    if (fault.rests_on.empty()) {
        doubt(fault.key);
        // A list with a bad item is incomplete.
        if (fault.key.ends_with(']')) doubt(fault.key.substr(0, fault.key.rfind('[')));
    }
    faults_.push_back(std::move(fault));
}

bool Faults::doubts(const std::vector<std::string>& keys) const {
    return std::ranges::any_of(keys, [&](const std::string& key) { return doubted_.contains(key); });
}

bool Faults::flooded() const {
    return faults_.size() >= flood;
}

void Faults::raise_if_any() {
    const auto stands = [&](const Fault& fault) { return !doubts(fault.rests_on); };
    if (std::ranges::any_of(faults_, stands)) raise();
}

void Faults::stop(Position at, std::string message) {
    add({.at = at, .message = std::move(message)});
    raise();
}

void Faults::raise() {
    std::erase_if(faults_, [&](const Fault& fault) { return doubts(fault.rests_on); });
    // What an anchor holds is read once for each alias, but is one fault.
    std::set<std::tuple<Position, std::string_view>> seen;
    std::multimap<Position, const Fault*> in_order;
    for (const Fault& fault : faults_) {
        if (seen.emplace(fault.at, fault.message).second) in_order.emplace(fault.at, &fault);
    }

    std::string report;
    std::size_t shown = 0;
    for (const auto& [at, fault] : in_order) {
        if (shown > 0) report += '\n';
        if (shown == most_shown) {
            report += fmt::format("{}: and {} more", file_, in_order.size() - shown);
            break;
        }
        report += fmt::format("{}:{}:{}: {}{}{}", file_, at.line, at.column, fault->key,
                              fault->key.empty() ? "" : ": ", fault->message);
        ++shown;
    }
    throw Invalid(report);
}

}  // namespace stopbank::config
