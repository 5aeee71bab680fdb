#include "forecast/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include "forecast/words.hpp"
#include "gateway/json_text.hpp"

namespace stopbank::forecast {
namespace {

// 1, 2 or 5 times a power of ten, of which at most five cover `range`.
double round_tick(double range) {
    const double power = std::pow(10, std::floor(std::log10(range / 5)));
    for (const double factor : {1, 2, 5}) {
        if (5 * factor * power >= range) return factor * power;
    }
    return 10 * power;
}

class Canvas {
public:
    // In the units of the view box.
    static constexpr double width = 560;
    static constexpr double height = 220;
    static constexpr double left = 58;
    static constexpr double right = width - 22;
    static constexpr double top = 10;
    static constexpr double bottom = height - 24;

    Canvas(double highest, const plan::Scenario& scenario)
        : tick_(round_tick(highest)),
          ticks_(static_cast<int>(std::ceil(highest / tick_))),
          length_(to_seconds(scenario.length)),
          step_(to_seconds(scenario.step)) {}

    void axes(bool in_seconds) {
        for (int tick = 0; tick <= ticks_; ++tick) {
            const double value = tick * tick_;
            svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}H{}"/>)", left, y(value), right);
            label(left - 6, y(value) + 4, "end", in_seconds ? time_text(value) : figure(value));
        }
        const auto [unit, name] = length_ > 3 * 3600 ? std::pair(3600, "h")
                                  : length_ > 300    ? std::pair(60, "min")
                                                     : std::pair(1, "s");
        const double gap = round_tick(length_ / unit / 1.5);
        for (int tick = 0; tick * gap * unit <= length_; ++tick) {
            label(x(tick * gap * unit), height - 6, "middle", fmt::format("{} {}", figure(tick * gap), name));
        }
    }

    void mark(const Incident& incident) {
        const double from = x(to_seconds(incident.span.from));
        svg += fmt::format(
            R"(<rect class="event" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}</title></rect>)",
            from, top, std::max(x(to_seconds(incident.span.until)) - from, 1.0), bottom - top,
            escaped(incident.upstream + ", " + incident.what));
    }

    // Each area is drawn down to the axis, so the highest goes first.
    void stack(const std::vector<Series>& areas) {
        std::string layers;
        std::vector<double> sums;
        for (const Series& area : areas) {
            sums.resize(area.values.size());
            if (std::ranges::none_of(area.values, [](auto value) { return value > 0; })) continue;
            std::string path = fmt::format("M{} {}", left, bottom);
            for (std::size_t step = 0; step < sums.size(); ++step) {
                sums[step] += area.values[step].value_or(0);
                path += fmt::format("V{:.1f}H{:.1f}", y(sums[step]), x_of(step + 1));
            }
            layers.insert(0, fmt::format(R"(<path class="area {}" d="{}V{}Z"/>)", area.style, path, bottom));
        }
        svg += layers;
    }

    void line(const Series& series) {
        std::string path;
        for (std::size_t step = 0; step < series.values.size(); ++step) {
            const auto& value = series.values[step];
            if (!value) continue;
            path += step > 0 && series.values[step - 1] ? "V" : fmt::format("M{:.1f} ", x_of(step));
            path += fmt::format("{:.1f}H{:.1f}", y(*value), x_of(step + 1));
        }
        svg += fmt::format(R"(<path class="line {}" d="{}"/>)", series.style, path);
    }

    std::string svg;

private:
    [[nodiscard]] double x(double seconds) const { return std::lerp(left, right, seconds / length_); }
    [[nodiscard]] double x_of(std::size_t step) const { return x(static_cast<double>(step) * step_); }
    [[nodiscard]] double y(double value) const { return std::lerp(bottom, top, value / (ticks_ * tick_)); }

    void label(double at_x, double at_y, std::string_view anchor, std::string_view text) {
        svg += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", at_x, at_y, anchor,
                           text);
    }

    double tick_;
    int ticks_;
    double length_;
    double step_;
};

}  // namespace

double Chart::highest() const {
    double most = 0;
    std::vector<double> sums;
    for (const Series& area : areas) {
        sums.resize(area.values.size());
        for (std::size_t step = 0; step < sums.size(); ++step)
            most = std::max(most, sums[step] += area.values[step].value_or(0));
    }
    for (const Series& line : lines) {
        for (const auto& value : line.values) most = std::max(most, value.value_or(0));
    }
    return most;
}

std::string draw(const Chart& chart, double highest, const Study& study, std::string_view label) {
    Canvas canvas(highest > 0 ? highest : 1, study.scenario);
    canvas.axes(chart.in_seconds);
    canvas.stack(chart.areas);
    for (const Incident& incident : study.incidents) canvas.mark(incident);
    for (const Series& line : chart.lines) canvas.line(line);
    return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", Canvas::width,
                       Canvas::height, escaped(label), canvas.svg);
}

std::string legend(const Chart& chart) {
    std::string html;
    for (const Series& area : chart.areas)
        html += fmt::format(R"(<span><i class="area {}"></i>{}</span>)", area.style, area.name);
    for (const Series& line : chart.lines)
        html += fmt::format(R"(<span><i class="line {}"></i>{}</span>)", line.style, line.name);
    return html;
}

std::string escaped(std::string_view text) {
    std::string html;
    for (const char c : gateway::as_utf8(text)) {
        const bool special = std::string_view("&<>\"'").contains(c);
        html += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
    }
    return html;
}

}  // namespace stopbank::forecast
