#pragma once

// Prometheus's text format. A family's samples must be added together, straight after `family`.

#include <cstdint>
#include <string>
#include <string_view>

namespace stopbank::admin {

// `name="value"`, with the value escaped.
std::string label(std::string_view name, std::string_view value);

class Exposition {
public:
    // The name is given without its "stopbank_". One that ends in "_total" is a counter.
    void family(std::string_view name, std::string_view help);
    void histogram(std::string_view name, std::string_view help);

    void sample(std::string_view labels, double value) { part("", labels, "", value); }
    void sample(std::string_view labels, std::string_view more_labels, double value) {
        part("", labels, more_labels, value);
    }
    void part(std::string_view suffix, std::string_view labels, std::string_view more_labels, double value);

    [[nodiscard]] std::string text() && { return std::move(text_); }

private:
    void begin(std::string_view name, std::string_view type, std::string_view help);

    std::string name_;
    std::string text_;
};

}  // namespace stopbank::admin
