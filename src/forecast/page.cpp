#include "forecast/page.hpp"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "forecast/chart.hpp"
#include "forecast/summary.hpp"

namespace stopbank::forecast {
namespace {

// The hues are Okabe and Ito's, which stay apart for readers who confuse red and green.
constexpr std::string_view page_head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Stopbank simulation</title>
<style>
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6877; --rule: #dde2e8; --paper: #fff; }
@media (prefers-color-scheme: dark) { :root { --ink: #e6eaf0; --faint: #9aa5b4; --rule: #333c48; --paper: #151a21; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1160px;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.3rem; margin: 0; } h2 { font-size: 1.05rem; margin: 2rem 0 .2rem; }
p { color: var(--faint); white-space: pre-line; margin: .3rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .25rem 2rem .25rem 0; border-bottom: 1px solid var(--rule); white-space: pre-wrap; }
th, figcaption { color: var(--faint); font-weight: 600; font-size: .85rem; }
.missed { color: #d55e00; font-weight: 600; }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); gap: 1rem; }
figure { margin: 0; } svg text { font-size: 11px; fill: var(--faint); }
.grid { stroke: var(--rule); } .event { fill: var(--ink); fill-opacity: .05; stroke: var(--faint); stroke-dasharray: 2 3; }
.area { fill: var(--hue); background: var(--hue); } .line { fill: none; stroke: var(--hue); stroke-width: 1.5; }
p span { margin-right: 1.2rem; font-size: .85rem; } i { display: inline-block; width: .9em; margin-right: .35em; }
i.area { height: .8em; } i.line { border-top: 2px solid var(--hue); vertical-align: middle; }
.green { --hue: #009e73; } .amber { --hue: #e69f00; } .red { --hue: #d55e00; } .pink { --hue: #cc79a7; }
.blue { --hue: #0072b2; } .sky { --hue: #56b4e9; } .ink { --hue: var(--ink); }
</style>
)";

using Reading = std::function<std::optional<double>(std::size_t step)>;

Series series(std::string_view name, std::string_view style, const Side& side, const Reading& read) {
    Series made{name, style};
    for (std::size_t step = 0; step < side.report.timeline.size(); ++step) made.values.push_back(read(step));
    return made;
}

Chart outcomes(const Side& side, const plan::Scenario& scenario) {
    const auto rate = [&](std::string_view name, std::string_view style, double Outcomes::* part) {
        return series(name, style, side, [&](std::size_t step) {
            return Outcomes(side.report.timeline[step].total()).*part / to_seconds(scenario.step);
        });
    };
    return {{rate("useful", "green", &Outcomes::useful), rate("refused", "amber", &Outcomes::refused),
             rate("unanswered", "red", &Outcomes::unanswered), rate("failed", "pink", &Outcomes::failed)}};
}

Chart latencies(const Side& side) {
    const auto at = [&](double quantile) {
        return [&side, quantile](std::size_t step) { return side.latency_by_step[step].at(quantile); };
    };
    return {.lines = {series("p99", "red", side, at(0.99)), series("median", "blue", side, at(0.5))},
            .in_seconds = true};
}

Chart load_on(std::size_t service, const Side& side, const plan::Scenario& scenario) {
    const auto gauge = [&](auto member) {
        return [&, member](std::size_t step) { return side.report.timeline[step].services[service].*member; };
    };
    const auto workers = [&](std::size_t step) {
        double sum = 0;
        for (const auto& instance : scenario.services[service].instances) {
            const plan::Health& health =
                plan::value_at(instance, scenario.step * static_cast<std::int64_t>(step) + scenario.step / 2);
            if (health.mode == plan::Mode::up) sum += health.workers;
        }
        return sum;
    };
    return {{series("in flight", "sky", side, gauge(&plan::Gauges::slots))},
            {series("adaptive limit", "blue", side, gauge(&plan::Gauges::limit)),
             series("workers that are up", "ink", side, workers)}};
}

enum class Scale : std::uint8_t { shared, own };

std::string pair(const Forecast& forecast, const std::string& title, Scale scale,
                 const std::function<Chart(const Side&)>& chart_of) {
    const std::array charts{chart_of(forecast.sides[0]), chart_of(forecast.sides[1])};
    const double highest = std::max(charts[0].highest(), charts[1].highest());
    std::string html =
        fmt::format("<h2>{}</h2><p>{}</p>\n<div class=\"pair\">", escaped(title), legend(charts[0]));
    for (std::size_t index = 0; index < charts.size(); ++index) {
        const Chart& chart = charts.at(index);
        const char* name = forecast.sides.at(index).name;
        html += fmt::format("<figure><figcaption>{}{}</figcaption>{}</figure>\n", name,
                            scale == Scale::own ? ", on its own scale" : "",
                            draw(chart, scale == Scale::own ? chart.highest() : highest, forecast.study,
                                 fmt::format("{}, {}", title, name)));
    }
    return html + "</div>\n";
}

// An unprotected proxy holds nothing back, so these have no counterpart.
std::string queues(const Forecast& forecast) {
    const Side& side = forecast.sides[0];
    const auto& services = forecast.study.scenario.services;
    std::string figures;
    const auto add = [&](const std::string& title, Series waiting) {
        const Chart chart{{std::move(waiting)}};
        if (chart.highest() == 0) return;
        figures += fmt::format("<figure><figcaption>{}</figcaption>{}</figure>\n", escaped(title),
                               draw(chart, chart.highest(), forecast.study, title));
    };
    for (std::size_t service = 0; service < services.size(); ++service) {
        add("requests queued for " + services[service].upstream,
            series("", "amber", side,
                   [&](std::size_t step) { return side.report.timeline[step].services[service].queued; }));
    }
    for (const BacklogFigures& jobs : side.backlogs) {
        add("jobs stored for " + jobs.route, {"", "amber", {jobs.by_step.begin(), jobs.by_step.end()}});
    }
    return figures.empty() ? ""
                           : "<h2>Waiting in the gateway</h2>\n<div class=\"pair\">" + figures + "</div>\n";
}

std::string as_html(const Table& table) {
    std::string html = fmt::format("<h2>{}</h2>\n<table>", table.title);
    for (const auto& row : table.rows) {
        const bool headings = &row == &table.rows.front();
        if (headings && row.size() == 1) continue;
        html += "<tr>";
        for (const std::string& cell : row) {
            html += fmt::format("<{0}{1}>{2}</{0}>", headings ? "th" : "td",
                                cell.starts_with("MISSED (") ? R"( class="missed")" : "", escaped(cell));
        }
        html += "</tr>\n";
    }
    return html + "</table>\n";
}

}  // namespace

std::string as_page(const Forecast& forecast) {
    const plan::Scenario& scenario = forecast.study.scenario;
    std::string html = fmt::format("{}<h1>{}</h1>\n<p>{}</p>\n", page_head, escaped(conclusion(forecast)),
                                   escaped(preamble(forecast)));
    html += pair(forecast, "Requests a second, by when they arrived and what became of them", Scale::shared,
                 [&](const Side& side) { return outcomes(side, scenario); });
    html += pair(forecast,
                 forecast.sides[0].backlogs.empty() ? "Latency of useful requests"
                                                    : "Latency of useful requests, jobs aside",
                 Scale::shared, latencies);
    for (std::size_t service = 0; service < scenario.services.size(); ++service) {
        html += pair(forecast, "Load on " + scenario.services[service].upstream, Scale::own,
                     [&](const Side& side) { return load_on(service, side, scenario); });
    }
    html += queues(forecast);
    for (const Table& table : tables(forecast)) html += as_html(table);
    return html + "</html>\n";
}

}  // namespace stopbank::forecast
