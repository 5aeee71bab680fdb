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

    explicit Outline(std::string_view bytes) : document_(bytes, faults_) {}

    [[nodiscard]] Key top() const { return {&document_.root()}; }

private:
    config::Faults faults_{""};
    config::Document document_;
};

}  // namespace stopbank::forecast
