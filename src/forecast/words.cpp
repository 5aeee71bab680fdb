#include "forecast/words.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "gateway/json_text.hpp"
#include "plan/capacity.hpp"

namespace stopbank::forecast {

std::string figure(double number) {
    if (number < 1000 || number >= 1e15) return fmt::format("{:.4g}", number);
    std::string text = fmt::format("{:.0f}", number);
    for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
    return text;
}

std::string time_text(double seconds) {
    constexpr double hour = 3600;
    if (seconds >= 48 * hour) return figure(seconds / (24 * hour)) + " d";
    if (seconds >= 2 * hour) return figure(seconds / hour) + " h";
    if (seconds >= 600) return figure(seconds / 60) + " min";
    if (seconds >= 1 || seconds == 0) return figure(seconds) + " s";
    return figure(seconds * 1000) + " ms";
}

std::string size_text(double bytes) {
    constexpr std::array units{"B", "KB", "MB", "GB", "TB", "PB"};
    std::size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < units.size(); ++unit) bytes /= 1000;
    return fmt::format("{} {}", figure(bytes), units.at(unit));
}

std::string percent(double share) {
    if (share <= 0 || share >= 1) return figure(100 * share) + "%";
    if (share < 1e-4) return "<0.01%";
    if (share < 1e-3 || share > 0.999) return fmt::format("{:.2f}%", std::min(100 * share, 99.99));
    return fmt::format("{:.1f}%", 100 * share);
}

Json::Json(double number) : text_(fmt::format("{}", plan::tidy(number))) {}

Json Json::truth(bool value) {
    Json json;
    json.text_ = value ? "true" : "false";
    return json;
}

Json Json::string(std::string_view text) {
    Json json;
    json.text_.clear();
    gateway::append_quoted(json.text_, text);
    return json;
}

Json Json::array(const std::vector<Json>& items) {
    Json json;
    json.text_ = "[";
    for (const Json& item : items) json.text_ += (json.text_.size() > 1 ? "," : "") + item.text_;
    json.text_ += ']';
    return json;
}

Json Json::object(const Members& members) {
    Json json;
    json.text_ = "{";
    for (const auto& [name, value] : members) {
        json.text_ +=
            fmt::format("{}{}:{}", json.text_.size() > 1 ? "," : "", string(name).text_, value.text_);
    }
    json.text_ += '}';
    return json;
}

}  // namespace stopbank::forecast
