#include "admin/exposition.hpp"

#include <fmt/format.h>

#include "gateway/json_text.hpp"

namespace stopbank::admin {

std::string label(std::string_view name, std::string_view value) {
    std::string text = std::string(name) + "=\"";
    for (const char byte : gateway::as_utf8(value)) {
        if (byte == '\\' || byte == '"' || byte == '\n') text += '\\';
        text += byte == '\n' ? 'n' : byte;
    }
    return text + '"';
}

void Exposition::family(std::string_view name, std::string_view help) {
    begin(name, name.ends_with("_total") ? "counter" : "gauge", help);
}

void Exposition::histogram(std::string_view name, std::string_view help) {
    begin(name, "histogram", help);
}

void Exposition::begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("stopbank_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
}

void Exposition::part(std::string_view suffix, std::string_view labels, std::string_view more_labels,
                      double value) {
    text_.append(name_).append(suffix);
    if (!labels.empty())
        text_.append("{")
            .append(labels)
            .append(more_labels.empty() ? "" : ",")
            .append(more_labels)
            .append("}");
    text_.append(" ").append(fmt::to_string(value)).append("\n");
}

}  // namespace stopbank::admin
