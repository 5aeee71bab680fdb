#include "forecast/outline.hpp"

#include <algorithm>

#include "config/schema.hpp"

namespace stopbank::forecast {

Outline::Key Outline::Key::operator[](std::string_view name) const {
    Key child{nullptr, at, config::join_path(path, name)};
    if (node == nullptr) return child;
    const auto found =
        std::ranges::find_if(node->entries, [&](const auto& entry) { return entry.key->text == name; });
    return found == node->entries.end() ? child : Key{found->value, found->key->at, child.path};
}

std::vector<Outline::Key> Outline::Key::items() const {
    if (node == nullptr) return {};
    if (node->kind != config::Node::Kind::list) return {*this};
    std::vector<Key> items;
    for (const config::Node* item : node->items) {
        items.push_back({item, item->at, path + "[" + std::to_string(items.size()) + "]"});
    }
    return items;
}

std::vector<Outline::Key> Outline::Key::entries() const {
    if (node == nullptr) return {};
    std::vector<Key> entries;
    for (const auto& [key, value] : node->entries) {
        entries.push_back({value, key->at, config::join_path(path, key->text)});
    }
    return entries;
}

}  // namespace stopbank::forecast
