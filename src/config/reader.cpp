#include "config/reader.hpp"

#include <fmt/core.h>

namespace stopbank::config {
namespace {

using Kind = Node::Kind;

std::string_view kind_name(const Node& node) {
    switch (node.kind) {
        case Kind::null: return "nothing";
        case Kind::scalar: return "a single value";
        case Kind::list: return "a list";
        case Kind::mapping: break;
    }
    return "a mapping";
}

}  // namespace

bool Value::is_empty() const {
    return node_ != nullptr && node_->kind != Kind::scalar && node_->items.empty() && node_->entries.empty();
}

std::string_view Value::written() const {
    return node_ == nullptr ? std::string_view{} : node_->text;
}

bool Value::expect_scalar() const {
    if (node_ == nullptr) return false;
    if (node_->kind == Kind::null) {
        fault(
            "has no value; write one, and quote any that starts with \"#\", holds a comma or is the word "
            "null");
    } else if (node_->kind != Kind::scalar) {
        fault(fmt::format("takes a single value, not {}; put it in quotes if it is meant as text",
                          kind_name(*node_)));
    }
    return node_->kind == Kind::scalar;
}

void Value::reject(const BadValue& bad) const {
    const auto unused = reading_->language.unused;
    if (unused == nullptr || !unused(place_)) return fault(describe(node_->text, bad));
    reading_->faults.doubt(path_);
    reading_->faults.doubt(path_.substr(0, path_.rfind('[')));
}

std::vector<Value> Value::items() const {
    Value item = *this;
    item.place_ += "[]";
    if (node_ == nullptr || node_->kind != Kind::list) return {item};
    std::vector<Value> items;
    for (const Node* node : node_->items) {
        item.node_ = node;
        // The parser places an empty item at whatever follows it.
        item.at_ = node->kind == Kind::null ? at_ : node->at;
        item.path_ = fmt::format("{}[{}]", path_, items.size());
        items.push_back(item);
    }
    return items;
}

std::vector<Value> Value::some_items(std::size_t most) const {
    if (is_empty()) {
        fault("is empty; list at least one item");
    } else if (node_ != nullptr && node_->items.size() > most) {
        fault(fmt::format("has too many items; list at most {}", most));
    } else {
        return items();
    }
    return {};
}

std::vector<Value> Value::named() const {
    constexpr std::string_view any_name = "NAME";
    if (node_ == nullptr) return {child(nullptr, any_name, any_name)};
    if (!is_mapping() && !is_empty()) {
        fault(
            fmt::format("takes a mapping, not {}; write each entry as \"NAME: ...\", with no dash before it",
                        kind_name(*node_)));
    }
    std::vector<Value> values;
    for (const Node::Entry& entry : node_->entries)
        values.push_back(child(&entry, entry.key->text, any_name));
    return values;
}

void Value::fault(std::string message, std::vector<std::string> rests_on) const {
    const Position at = node_ != nullptr && node_->kind == Kind::scalar ? node_->at : at_;
    reading_->faults.add({at, path_, std::move(message), std::move(rests_on)});
}

void Value::key_fault(std::string message, std::vector<std::string> rests_on) const {
    reading_->faults.add({at_, path_, std::move(message), std::move(rests_on)});
}

Value Value::child(const Node::Entry* entry, std::string_view key, std::string_view in_place) const {
    Value value(*reading_, entry == nullptr ? nullptr : entry->value);
    if (entry != nullptr) value.at_ = entry->key->at;
    value.key_ = key;
    value.path_ = join_path(path_, printable_key(key));
    value.place_ = join_path(place_, in_place);
    return value;
}

Mapping::Mapping(Value value) : self_(std::move(value)) {
    if (self_.node_ == nullptr) return;
    if (!self_.is_mapping()) {
        self_.fault(fmt::format("expected a mapping, found {}; write \"KEY: VALUE\" with the keys {}",
                                kind_name(*self_.node_), list_of(known().keys_at(self_.place_))));
    }
    for (const Node::Entry& entry : self_.node_->entries) {
        if (!known().allows(self_.place_, entry.key->text)) report_unknown(entry);
    }
}

void Mapping::report_unknown(const Node::Entry& entry) const {
    Faults& faults = self_.reading_->faults;
    const std::string_view key = entry.key->text;
    Schema::Advice advice{"remove it"};
    if (!faults.flooded()) {
        std::vector<std::string_view> absent = known().keys_at(self_.place_);
        std::erase_if(absent, [&](std::string_view name) { return has(name); });
        advice = known().advise(self_.place_, key, absent);
    }
    if (advice.key.empty() && entry.value->kind == Kind::null) {
        advice.fix = "if it is the end of the value before it, put that value in quotes; " + advice.fix;
    }
    faults.add({entry.key->at, join_path(self_.path_, printable_key(key)), "unknown key; " + advice.fix});
    if (!advice.key.empty()) faults.doubt(join_path(advice.place.value_or(self_.path_), advice.key));
}

std::optional<Value> Mapping::get(std::string_view key) const {
    if (Schema* survey = self_.reading_->survey) {
        survey->add(self_.place_, std::string(key));
        return self_.child(nullptr, key, key);
    }
    for (const Node::Entry& entry : self_.node_->entries) {
        if (entry.key->text == key) return self_.child(&entry, key, key);
    }
    return std::nullopt;
}

std::optional<Value> Mapping::require(std::string_view key, std::string_view example) const {
    auto value = get(key);
    if (!value) conflict({key}, fmt::format("\"{0}\" is missing; add it, as in {0}: {1}", key, example));
    return value;
}

void Mapping::conflict(Keys keys, std::string message) const {
    if (!self_.is_mapping()) return;
    for (const std::string_view key : keys) {
        if (const auto value = get(key)) {
            value->key_fault(std::move(message), paths(keys));
            return;
        }
    }
    self_.key_fault(std::move(message), paths(keys));
}

std::vector<std::string> Mapping::paths(Keys keys) const {
    std::vector<std::string> paths;
    for (const std::string_view key : keys) {
        paths.push_back(join_path(self_.path_, key));
        // A key that was written at the wrong level is doubted by its place.
        paths.push_back(join_path(self_.place_, key));
    }
    return paths;
}

}  // namespace stopbank::config
