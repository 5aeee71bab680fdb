// The charts, from the points of /history.

import { clock, duration, number } from "./format.js";
import { split } from "./traffic.js";

const shortestView = 30_000;
const reasonColours = {
  overloaded: "amber", queue_full: "pink", breaker_open: "red", no_endpoints: "violet", rate_limited: "teal",
  deadline_exceeded: "blue", upstream_failed: "pink", maintenance: "green",
};

function colour(name) {
  const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  return Chart.helpers.color(hex);
}

// Three to five ticks, on round times.
function placeTicks(scale) {
  const step = [10_000, 20_000, 30_000, 60_000].find(one => scale.max - scale.min < 5 * one) ?? 120_000;
  scale.ticks = [];
  for (let value = Math.ceil(scale.min / step) * step; value <= scale.max; value += step) scale.ticks.push({ value });
}

class TimeChart {
  #chart;
  #stacked;

  // `least` keeps the axis of a flat line from showing noise.
  constructor(id, { format, least, stacked = false }) {
    this.#stacked = stacked;
    this.#chart = new Chart(id, {
      type: "line",
      options: {
        animation: false, parsing: false, maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        elements: { point: { radius: 0 }, line: { borderWidth: stacked ? 0 : 1.75 } },
        scales: {
          x: {
            type: "linear", grid: { display: false }, afterBuildTicks: placeTicks,
            ticks: { callback: clock, maxRotation: 0, align: "inner" },
          },
          y: { stacked, min: 0, suggestedMax: least, grid: { drawBorder: false }, ticks: { callback: format, maxTicksLimit: 5 } },
        },
        plugins: {
          legend: { align: "end", labels: { boxWidth: 9, boxHeight: 9, padding: 8 } },
          tooltip: {
            callbacks: {
              title: ([item]) => item && clock(item.parsed.x),
              label: item => ` ${item.dataset.label}: ${format(item.parsed.y)}`,
            },
          },
        },
      },
    });
  }

  // Each series is [label, colour, read, style].
  show(points, now, series) {
    const { data, options } = this.#chart;
    // The same dataset is kept for the same label, so one that was hidden from the legend stays hidden.
    data.datasets = series.map(([label, name, read, style]) => Object.assign(
      data.datasets.find(one => one.label === label) ?? { label }, {
        data: points.map(point => ({ x: point.at, y: read(point) ?? NaN })),
        borderColor: colour(name).rgbString(),
        backgroundColor: colour(name).alpha(this.#stacked ? 0.8 : 1).rgbString(),
        fill: this.#stacked && "stack",
      }, style));
    const { x, y } = options.scales;
    x.max = now;
    x.min = Math.min(points[0]?.at ?? now, now - shortestView);
    x.ticks.color = y.ticks.color = options.plugins.legend.labels.color = colour("faint").rgbString();
    x.grid.borderColor = y.grid.color = colour("line").rgbString();
    this.#chart.update();
  }
}

Chart.defaults.font = { ...Chart.defaults.font, family: getComputedStyle(document.body).fontFamily, size: 11 };

const outcomes = new TimeChart("outcomes", { format: number, least: 1, stacked: true });
const refusals = new TimeChart("refusals", { format: number, least: 1, stacked: true });
const latency = new TimeChart("latency", { format: duration, least: 0.001 });
const load = new TimeChart("load", { format: number, least: 4 });
const queue = new TimeChart("queue", { format: duration, least: 0.01 });

export function showCharts(history, now) {
  const points = history.points.map(point => ({ ...point, at: now - 1000 * point.age_seconds, traffic: split(point) }));
  const kinds = { useful: "green", degraded: "blue", refused: "amber", failed: "red", cancelled: "grey" };
  outcomes.show(points, now, Object.entries(kinds).map(([kind, name]) => [kind, name, point => point.traffic[kind]]));

  const reasons = [...new Set(points.flatMap(point => Object.keys(point.refused)))];
  refusals.show(points, now, reasons.map(reason =>
    [reason, reasonColours[reason] ?? "grey", point => point.refused[reason] ?? 0]));

  const ranks = { p50: "green", p90: "blue", p99: "violet" };
  latency.show(points, now, Object.entries(ranks).map(([rank, name]) => [rank, name, point => point[rank]]));
  load.show(points, now, [
    ["limit", "amber", point => point.limit, { borderWidth: 2.5 }],
    ["in flight", "blue", point => point.in_flight, { fill: "origin", backgroundColor: colour("blue").alpha(0.2).rgbString() }],
  ]);
  queue.show(points, now, [["oldest request", "amber", point => point.oldest_seconds]]);
}
