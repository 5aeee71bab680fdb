// A struct is an array of its fields. Add new ones at the end: older replicas pass over them, and newer ones
// keep their defaults where they are absent, so a fleet can be upgraded one replica at a time.

#include "fleet/codec.hpp"

#include <tuple>
#include <type_traits>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace stopbank::fleet {
namespace {

namespace json = boost::json;
using namespace policy;

template <class Record, class Kind>
concept Is = std::same_as<std::remove_const_t<Record>, Kind>;

// clang-format off
auto fields(Is<Amount> auto& it) { return std::tie(it.slots, it.rate); }
auto fields(Is<Share> auto& it) { return std::tie(it.full, it.floor); }
auto fields(Is<Terms> auto& it) { return std::tie(it.total, it.slots_per_process, it.settle, it.keyed); }
auto fields(Is<Usage> auto& it) { return std::tie(it.used, it.demand); }
auto fields(Is<Claim> auto& it) { return std::tie(it.share, it.usage, it.returned, it.standing); }
auto fields(Is<LimitReport> auto& it) { return std::tie(it.terms, it.claims); }
auto fields(Is<Grant> auto& it) { return std::tie(it.share, it.tokens); }
auto fields(Is<Vigil> auto& it) { return std::tie(it.beat, it.silence, it.replaced_at); }
// clang-format on
auto fields(Is<Report> auto& it) {
    return std::tie(it.replica, it.beat, it.seen, it.phase, it.lease, it.forget_after, it.strict, it.limits);
}
auto fields(Is<Entry> auto& it) {
    return std::tie(it.version, it.grants, it.revoked, it.provided, it.greeted, it.processes, it.vigil);
}

template <class Value>
json::value written(const Value& value) {
    if constexpr (Is<Value, Duration>) {
        return value.count();
    } else if constexpr (Is<Value, Phase>) {
        return static_cast<int>(value);
    } else if constexpr (Is<Value, std::optional<Duration>>) {
        return value ? written(*value) : json::value();
    } else if constexpr (requires { typename Value::mapped_type; }) {
        json::array pairs;
        for (const auto& [key, item] : value) {
            pairs.push_back(written(key));
            pairs.push_back(written(item));
        }
        return pairs;
    } else if constexpr (requires { fields(value); }) {
        json::array items;
        std::apply([&](const auto&... field) { (items.push_back(written(field)), ...); }, fields(value));
        return items;
    } else {
        return json::value(value);
    }
}

template <class Value>
void read(const json::value& from, Value& value) {
    if constexpr (Is<Value, Duration>) {
        value = Duration(from.as_int64());
    } else if constexpr (Is<Value, Phase>) {
        value = std::min(static_cast<Phase>(from.to_number<std::uint8_t>()), Phase::gone);
    } else if constexpr (Is<Value, std::optional<Duration>>) {
        if (!from.is_null()) read(from, value.emplace());
    } else if constexpr (requires { typename Value::mapped_type; }) {
        const json::array& pairs = from.as_array();
        for (std::size_t index = 0; index < pairs.size(); index += 2) {
            typename Value::key_type key{};
            read(pairs[index], key);
            read(pairs.at(index + 1), value[key]);
        }
    } else if constexpr (requires { fields(value); }) {
        const json::array& items = from.as_array();
        std::size_t index = 0;
        const auto read_next = [&](auto& field) {
            if (index < items.size()) read(items[index++], field);
        };
        std::apply([&](auto&... field) { (read_next(field), ...); }, fields(value));
    } else if constexpr (Is<Value, std::string>) {
        value = from.as_string().subview();
    } else if constexpr (Is<Value, bool>) {
        value = from.as_bool();
    } else {
        value = from.to_number<Value>();
    }
}

void read_text(std::string_view text, auto& record) {
    if (!text.empty()) read(json::parse(text), record);
}

void require_everyone(const auto& lines) {
    if (!lines.contains(everyone)) throw std::runtime_error("a fleet's record in the store is damaged");
}

}  // namespace

std::string encode(const Report& report) {
    return json::serialize(written(report));
}

std::string encode(const TokenPools& pools) {
    return json::serialize(written(pools));
}

std::string encode_removals(const Plan& plan) {
    json::object beats;
    for (const auto& [member, beat] : plan.removed) beats[std::to_string(member)] = beat;
    return json::serialize(beats);
}

std::string encode_entries(const Plan& plan) {
    json::object entries;
    for (const auto& [member, entry] : plan.changed) entries[std::to_string(member)] = written(entry);
    return json::serialize(entries);
}

void decode(std::string_view text, Report& report) {
    read_text(text, report);
    for (const auto& [name, limit] : report.limits) require_everyone(limit.claims);
}

void decode(std::string_view text, Entry& entry) {
    read_text(text, entry);
    for (const auto& [name, grants] : entry.grants) require_everyone(grants);
}

void decode(std::string_view text, TokenPools& pools) {
    read_text(text, pools);
}

}  // namespace stopbank::fleet
