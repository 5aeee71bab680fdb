// Polls the gateway and draws what it says. The page keeps nothing but the last answers; the address's fragment
// names the route or upstream in view, so that a view can be linked to.

import { showCharts } from "./charts.js";
import { clock, duration, number, outOf, percent } from "./format.js";
import { element, update } from "./table.js";
import { showTables, upstreamsIn } from "./tables.js";
import { split, toneOf } from "./traffic.js";

const period = 1000;
const patience = 5000;

const byId = id => document.getElementById(id);
const main = document.querySelector("main");

let latest = null;
let paused = false;
let polls = 0;
let timer;

async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(patience), ...options,
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.detail), { status: response.status });
  return body;
}

function scopeInView() {
  const [kind, name] = [...new URLSearchParams(location.hash.slice(1))][0] ?? [];
  return kind === "route" || kind === "upstream" ? { kind, name } : {};
}

function figure(title, value, note, tone = "") {
  return element("div", { className: tone }, element("dt", {}, title), element("dd", {}, value),
                 element("dd", { className: "note" }, note));
}

function showFigures({ recent }, upstreams) {
  const traffic = split(recent);
  const share = (title, key, tone) =>
    figure(title, percent(traffic[key], traffic.offered), `${number(traffic[key])} a second`, traffic[key] ? tone : "idle");
  const sum = read => upstreams.reduce((total, one) => total + read(one), 0);
  const [inFlight, queued] = [sum(one => one.in_flight), sum(one => one.queue.depth)];
  const oldest = Math.max(...upstreams.map(one => one.queue.oldest_seconds));
  const limit = upstreams.length === 1 ? upstreams[0].ceiling : null;
  update(byId("figures"), [
    figure("Offered", number(traffic.offered), "requests a second"),
    share("Useful", "useful", "good"), share("Degraded", "degraded", "soft"),
    share("Refused", "refused", "warn"), share("Failed", "failed", "bad"),
    figure("Latency, p99", duration(recent?.p99), `median ${duration(recent?.p50)}`),
    figure("In flight", outOf(inFlight, limit), limit === null ? "attempts" : "attempts / limit"),
    figure("Queued", number(queued), queued ? `oldest ${duration(oldest)}` : "requests", queued ? "" : "idle"),
  ]);
}

function draw() {
  if (!latest) return;
  const { status, history, scope, at } = latest;
  const state = status.draining ? "draining" : status.ready ? "ready" : "not ready";
  update(byId("process"), [
    `${state} · ${status.version} · generation ${status.generation} · ${number(status.connections)} connections · ${clock(at)}`,
  ]);
  update(byId("scope"), scope.kind ? [`${scope.kind} `, element("b", {}, scope.name), element("a", { href: "#" }, "Show all")] : []);
  byId("verdict").className = toneOf(history.recent);
  update(byId("verdict"), [(scope.kind ? history : status).explanation]);
  const { lost, offered } = split(status.recent);
  document.title = lost ? `${percent(lost, offered)} not served · Stopbank` : "Stopbank";
  showFigures(history, upstreamsIn(status, history, scope));
  showCharts(history, at);
  showTables(status, history, scope, byId("filter").value.trim().toLowerCase());
}

function showTrouble(text) {
  byId("trouble").hidden = !text;
  update(byId("trouble"), [text]);
  main.classList.toggle("stale", Boolean(text));
}

function askForToken() {
  if (sessionStorage.getItem("token")) byId("login-note").textContent = "That token was not accepted.";
  sessionStorage.removeItem("token");
  showTrouble("");
  main.hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

async function poll() {
  clearTimeout(timer);
  const turn = ++polls;
  const scope = scopeInView();
  const query = scope.kind ? `?${scope.kind}=${encodeURIComponent(scope.name)}` : "";
  const answers = await Promise.all([call("status"), call(`history${query}`)]).catch(error => error);
  if (turn !== polls) return;
  if (!paused && !document.hidden && answers.status !== 401) timer = setTimeout(poll, period);

  if (Array.isArray(answers)) {
    latest = { status: answers[0], history: answers[1], scope, at: Date.now() };
    showTrouble("");
    byId("login").hidden = true;
    main.hidden = false;
    draw();
  } else if (answers.status === 401) {
    askForToken();
  } else if (answers.status === 404 && scope.kind) {
    location.replace("#");
  } else {
    const cause = answers.status ? answers.message : "it does not answer";
    showTrouble(`No news from the gateway${latest ? ` since ${clock(latest.at)}` : ""}: ${cause}.`);
  }
}

async function flip({ target }) {
  if (!target.matches(".switch")) return;
  const enabled = target.ariaChecked !== "true";
  if (!confirm(`Turn ${target.name} ${enabled ? "on" : "off"}? It takes effect at once.`)) return;
  try {
    const flag = await call(`flags/${encodeURIComponent(target.name)}`, { method: "PUT", body: JSON.stringify({ enabled }) });
    if (flag.warning) alert(`${flag.name} is ${flag.warning}`);
  } catch (error) {
    alert(`${target.name} ${error.status ? "was not changed" : "may not have changed"}: ${error.message}`);
  }
  poll();
}

byId("flags").addEventListener("click", flip);
byId("filter").addEventListener("input", draw);
byId("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
  poll();
});
byId("login").addEventListener("submit", event => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  event.target.reset();
  poll();
});
addEventListener("hashchange", poll);
document.addEventListener("visibilitychange", () => paused || poll());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
poll();
