#include "demo/screen.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>

namespace stopbank::demo {
namespace {

// Parameters of the terminal's "select graphic rendition".
constexpr std::string_view bold = "1";
constexpr std::string_view faint = "2";

struct Look {
    std::string_view name;
    std::string_view glyph;
    std::string_view colour;
};

// In the order of Result.
constexpr auto looks = std::to_array<Look>({{"answered", "█", "32"},
                                            {"cached", "▓", "36"},
                                            {"refused", "░", "33"},
                                            {"failed", "x", "31"},
                                            {"too late", "·", "31"}});

constexpr std::size_t bar_cells = 12;  // so that a row fits 80 columns
constexpr std::string_view erase_line = "\r\033[K";

double share(std::size_t part, const Tally& whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole.total(), 1));
}

// Never rounds to nothing or to all.
std::string percent(std::size_t part, const Tally& whole) {
    if (part == 0) return "-";
    if (part == whole.total()) return "100%";
    const double value = 100 * share(part, whole);
    return value < 1 ? "<1%" : value > 99 ? ">99%" : fmt::format("{:.0f}%", value);
}

long milliseconds(Duration duration) {
    return duration / std::chrono::milliseconds(1);
}

void write_out(std::string_view text) {
    fmt::print("{}", text);
    (void)std::fflush(stdout);
}

}  // namespace

Screen::Screen()
    : terminal_(isatty(STDOUT_FILENO) != 0), coloured_(terminal_ && std::getenv("NO_COLOR") == nullptr) {}

std::string Screen::styled(std::string_view style, std::string_view text) const {
    return coloured_ ? fmt::format("\033[{}m{}\033[0m", style, text) : std::string(text);
}

void Screen::say(std::string_view text) const {
    write_out(fmt::format("{}{}\n", terminal_ ? erase_line : "", text));
}

void Screen::introduce(std::string_view dashboard, std::string_view gateway, Duration length) const {
    say(fmt::format("{}  {}", styled(bold, "Dashboard"), styled(bold, fmt::format("http://{}/", dashboard))));
    say(fmt::format("Gateway    http://{}/catalog\n", gateway));
    say(
        fmt::format("Two copies of one service get the same requests for {:.0f} s: one directly, and one\n"
                    "through Stopbank. A copy has {} instances, and can answer {} requests a second.\n"
                    "Stopbank is not told that. Callers wait {} ms, and measure every figure below.\n",
                    to_seconds(length), instance_count, capacity, milliseconds(patience)));
    std::string legend;
    for (const Look& look : looks)
        legend += fmt::format("  {} {}", styled(look.colour, look.glyph), look.name);
    say(legend);
}

void Screen::heading(std::string_view text) const {
    say("");
    say(styled(bold, text));
    std::string names;
    for (const Look& look : looks) names += fmt::format(" {:>{}}", look.name, look.name.size());
    say(styled(faint, fmt::format("{:{}}{} answers/s p99 ms", "", 11 + bar_cells, names)));
}

void Screen::announce(std::size_t act) const {
    heading(fmt::format("[{}/{}] {}: {} requests a second", act + 1, acts.size(), acts[act].title,
                        acts[act].quiet_rate + acts[act].noisy_rate));
}

void Screen::show_progress(double share, const Comparison& so_far) const {
    if (!terminal_) return;
    write_out(fmt::format("{}  {:3.0f}%  direct {} {:>4}    Stopbank {} {:>4}", erase_line, 100 * share,
                          bar(so_far.direct), percent(so_far.direct.of(Result::answered), so_far.direct),
                          bar(so_far.guarded), percent(so_far.guarded.of(Result::answered), so_far.guarded)));
}

void Screen::compare(const Comparison& comparison, Duration length, std::string_view whose) const {
    if (!whose.empty()) say(styled(faint, fmt::format("  {}", whose)));
    row("direct", comparison.direct, length);
    row("Stopbank", comparison.guarded, length);
}

std::string Screen::bar(const Tally& tally) const {
    std::string text;
    std::size_t counted = 0;
    long drawn = 0;
    for (std::size_t index = 0; index < looks.size(); ++index) {
        counted += tally.results[index];
        std::string cells;
        for (; drawn < std::lround(bar_cells * share(counted, tally)); ++drawn) cells += looks[index].glyph;
        text += styled(looks[index].colour, cells);
    }
    return text + std::string(bar_cells - drawn, ' ');
}

void Screen::row(std::string_view side, Tally tally, Duration length) const {
    std::string line = fmt::format("  {:9}{}", side, bar(tally));
    for (std::size_t index = 0; index < looks.size(); ++index) {
        line += fmt::format(" {:>{}}", percent(tally.results[index], tally), looks[index].name.size());
    }
    std::vector<Duration>& latencies = tally.latencies;
    std::ranges::sort(latencies);
    say(fmt::format(
        "{} {:9.0f} {:>6}", line, static_cast<double>(latencies.size()) / to_seconds(length),
        latencies.empty() ? "-" : std::to_string(milliseconds(latencies[latencies.size() * 99 / 100]))));
}

}  // namespace stopbank::demo
