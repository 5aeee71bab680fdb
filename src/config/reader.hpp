#pragma once

// The layer that the sections are written in. Reading never stops at a fault: it records it and yields
// nothing, so the caller keeps its default and goes on.
//
// There is no separate list of keys. The sections are first run as a survey, over a stand-in for a file in
// which every value is a mapping, every list has one item and every key is present; what they ask for becomes
// the Schema. So a section asks for all its keys whatever the values of the others are.

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "config/document.hpp"
#include "config/faults.hpp"
#include "config/schema.hpp"
#include "config/substitute.hpp"
#include "config/text.hpp"

namespace stopbank::config {

struct Reading {
    Faults& faults;
    Surroundings surroundings;
    Schema* survey = nullptr;
    Language language;
    mutable bool in_fleet = false;  // the file has a fleet, which is read before any limit
};

class Value {
public:
    // The root. It is null in a survey.
    Value(Reading& reading, const Node* node) : reading_(&reading), node_(node) {}

    [[nodiscard]] bool is_mapping() const { return node_ == nullptr || node_->kind == Node::Kind::mapping; }
    // Whether it is a list or a mapping with nothing in it.
    [[nodiscard]] bool is_empty() const;
    [[nodiscard]] const std::string& key() const { return key_; }
    [[nodiscard]] std::uint32_t line() const { return at_.line; }
    [[nodiscard]] const Reading& reading() const { return *reading_; }

    // A single value, with ${...} filled in, through a parser that throws BadValue.
    template <class Parser>
    auto as(const Parser& parser) const -> std::optional<std::invoke_result_t<Parser, std::string_view>> {
        if (!expect_scalar()) return std::nullopt;
        try {
            return parser(reading_->surroundings.substitute(node_->text));
        } catch (const BadValue& bad) {
            reject(bad);
            return std::nullopt;
        }
    }

    template <class Target, class Parser>
    void read(Target& target, const Parser& parser) const {
        if (auto parsed = as(parser)) target = std::move(*parsed);
    }

    template <class Parser>
    auto key_as(const Parser& parser) const -> std::optional<std::invoke_result_t<Parser, std::string_view>> {
        try {
            return parser(key_);
        } catch (const BadValue& bad) {
            key_fault(describe(key_, bad));
            return std::nullopt;
        }
    }

    // The items of a list. Anything else stands for a list of one.
    [[nodiscard]] std::vector<Value> items() const;
    // The same, where there must be from one to `most` of them.
    [[nodiscard]] std::vector<Value> some_items(std::size_t most = SIZE_MAX) const;
    // The values of a mapping whose keys are names that the operator chose.
    [[nodiscard]] std::vector<Value> named() const;

    // `rests_on` lists the paths of other keys whose own faults would explain this one.
    void fault(std::string message, std::vector<std::string> rests_on = {}) const;
    void key_fault(std::string message, std::vector<std::string> rests_on = {}) const;
    // As written, so never what ${...} stands for.
    [[nodiscard]] std::string_view written() const;

private:
    friend class Mapping;

    [[nodiscard]] Value child(const Node::Entry* entry, std::string_view key,
                              std::string_view in_place) const;
    [[nodiscard]] bool expect_scalar() const;
    void reject(const BadValue& bad) const;

    Reading* reading_;
    const Node* node_;
    Position at_;  // of its key, or of the item
    std::string key_;
    std::string path_;
    std::string place_;
};

// A mapping with fixed keys. Opening it reports the keys that are unknown.
class Mapping {
public:
    using Keys = std::initializer_list<std::string_view>;

    explicit Mapping(Value value);

    [[nodiscard]] std::optional<Value> get(std::string_view key) const;
    [[nodiscard]] bool has(std::string_view key) const { return get(key).has_value(); }
    [[nodiscard]] std::optional<Value> require(std::string_view key, std::string_view example) const;

    template <class Target, class Parser>
    void read(std::string_view key, Target& target, const Parser& parser) const {
        if (const auto value = get(key)) value->read(target, parser);
    }

    template <class Target, class Parser>
    void require(std::string_view key, Target& target, const Parser& parser, std::string_view example) const {
        if (const auto value = require(key, example)) value->read(target, parser);
    }

    // A list of one to `most` items, each of which is kept once.
    template <class Item, class Parser>
    void read_list(std::string_view key, std::vector<Item>& target, const Parser& parser,
                   std::size_t most) const {
        if (const auto list = get(key)) {
            for (const Value& item : list->some_items(most)) {
                if (const auto parsed = item.as(parser)) add_once(target, *parsed);
            }
        }
    }

    // A fault in how some keys go together, shown at the first of them that is present, or else at the
    // mapping. It is dropped if one of them has a fault of its own.
    void conflict(Keys keys, std::string message) const;
    [[nodiscard]] bool doubts(Keys keys) const { return self_.reading_->faults.doubts(paths(keys)); }
    // For Value::fault.
    [[nodiscard]] std::vector<std::string> paths(Keys keys) const;

private:
    [[nodiscard]] const Schema& known() const { return self_.reading_->language.known(); }
    void report_unknown(const Node::Entry& entry) const;

    Value self_;
};

}  // namespace stopbank::config
