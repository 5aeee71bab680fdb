#pragma once

// Which keys a valid configuration spells out, and where. Its Config no longer knows.

#include <string>
#include <string_view>
#include <vector>

#include "config/document.hpp"

namespace stopbank::forecast {

class Outline {
public:
    struct Key {
        const config::Node* node = nullptr;  // null if it is not written
        config::Position at;                 // then that of its nearest parent
        std::string path;

        explicit operator bool() const { return node != nullptr; }
        Key operator[](std::string_view name) const;
        // The items of a list; anything else stands for a list of one.
        [[nodiscard]] std::vector<Key> items() const;
        [[nodiscard]] std::vector<Key> entries() const;
    };

    explicit Outline(const config::Document& document) : root_(&document.root()) {}

    [[nodiscard]] Key top() const { return {root_}; }

private:
    const config::Node* root_;
};

}  // namespace stopbank::forecast
