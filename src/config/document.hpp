#pragma once

// A YAML file as a tree that keeps every position. Aliases and merge keys are resolved, so a node may have
// several parents; there are no cycles, and the depth and the size once expanded are bounded.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "config/faults.hpp"
#include "config/schema.hpp"

namespace stopbank::config {

struct Node {
    enum class Kind : std::uint8_t { null, scalar, list, mapping };

    struct Entry {
        const Node* key;  // a scalar, unique in its mapping
        const Node* value;
    };

    Kind kind = Kind::null;
    Position at;
    std::string text;
    std::vector<const Node*> items;
    std::vector<Entry> entries;
    std::size_t expanded_bytes = 0;
};

class Document {
public:
    // Throws Invalid when the bytes are not one YAML document. Lesser faults are only added to `faults`.
    Document(std::string_view bytes, Faults& faults, const Language& language = {});

    // The nodes point at each other, and a move leaves them in place.
    Document(Document&&) noexcept = default;

    [[nodiscard]] const Node& root() const { return *root_; }

private:
    std::deque<Node> nodes_;
    const Node* root_ = nullptr;
};

}  // namespace stopbank::config
