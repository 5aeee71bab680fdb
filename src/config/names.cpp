#include <fmt/core.h>

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

// Names appear in URLs of the admin port, in metric labels and on command lines.
constexpr std::size_t longest_declared_name = 200;

std::string declared_name(std::string_view written) {
    if (!is_word(written, "-_.") || written.starts_with('.') || written.size() > longest_declared_name) {
        throw BadValue(
            fmt::format("is not a usable name; use up to {} letters, digits, \"-\", \"_\" and inner dots",
                        longest_declared_name));
    }
    return std::string(written);
}

}  // namespace

void Names::declare(const Value& entry) {
    entry.key_as(declared_name);
    names_.insert(entry.key());
}

std::optional<std::string> Names::named_by(const Value& value) const {
    auto name = value.as(parse::line);
    if (!name || names_.contains(*name)) return name;
    if (!excused_) value.fault(unknown(*name, value.written(), value), {kind_ + "s"});
    return std::nullopt;
}

void Names::check_key(const Value& entry) const {
    if (!names_.contains(entry.key()))
        entry.key_fault(unknown(entry.key(), entry.key(), entry), {kind_ + "s"});
}

std::string Names::unknown(std::string_view name, std::string_view written, const Value& at) const {
    std::string fix = fmt::format("declare it under the top-level key {}s", kind_);
    if (!names_.empty() && !at.reading().faults.flooded()) {
        const std::vector<std::string_view> names(names_.begin(), names_.end());
        const auto meant = closest(name, names);
        fix = meant ? fmt::format("did you mean \"{}\"?", printable(*meant))
                    : fmt::format("{}, or use one of {}", fix, list_of(names));
    }
    return describe(written, BadValue(fmt::format("is not a declared {}; {}", kind_, fix)));
}

}  // namespace stopbank::config
