#pragma once

// Figures as people read them, and as JSON. Boost.JSON would write 24000 as 2.4E4.

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::forecast {

// With commas between thousands. A fraction keeps four significant digits.
std::string figure(double number);
std::string time_text(double seconds);
inline std::string time_text(Duration duration) {
    return time_text(to_seconds(duration));
}
std::string size_text(double bytes);
// It reads 0% or 100% only when it is exactly that.
std::string percent(double share);

class Json {
public:
    using Members = std::vector<std::pair<std::string_view, Json>>;

    Json() = default;
    Json(double number);
    Json(std::optional<double> number) : Json(number ? Json(*number) : Json()) {}
    static Json truth(bool value);
    static Json string(std::string_view text);
    static Json array(const std::vector<Json>& items);
    static Json object(const Members& members);

    [[nodiscard]] const std::string& text() const { return text_; }

private:
    std::string text_ = "null";
};

}  // namespace stopbank::forecast
