// The tables, from /status.

import { bytes, duration, none, number, outOf, percent } from "./format.js";
import { Table, bar, element } from "./table.js";
import { commonestReason, split } from "./traffic.js";

const stateTones = {
  closed: "good", half_open: "warn", open: "bad", up: "good", ramping: "soft", ejected: "bad", unhealthy: "bad",
  starting: "soft", serving: "good", retiring: "warn", gone: "idle", silent: "bad",
};
// At this rate, an hour spends 2% of a 30-day error budget.
const fastBurn = 14.4;
// The list of replicas is read every second or two while someone is watching.
const staleSeconds = 5;

const link = (kind, name) => element("a", { href: `#${kind}=${encodeURIComponent(name)}` }, name);
const rate = value => value ? number(value) : none;
const isOut = endpoint => stateTones[endpoint.state] === "bad";
const fill = (used, most) => [outOf(used, most), ...most ? [bar(most, [used < most ? "soft" : "warn", used])] : []];

const named = (title, cell = row => row.name) => ({ title, text: true, cell });
const state = (title, read) => ({
  title, text: true, tone: row => stateTones[read(row)],
  cell: row => element("span", { className: "pill" }, read(row).replace("_", "-")),
});
const outcome = (title, key, tone) => ({
  title, cell: row => rate(row.traffic[key]), tone: row => row.traffic[key] ? tone : "idle",
});
const offered = { title: "Offered/s", cell: row => rate(row.traffic.offered) };
const useful = {
  title: "Useful",
  cell: ({ traffic }) => [
    percent(traffic.useful, traffic.offered),
    bar(traffic.offered, ["good", traffic.useful], ["soft", traffic.degraded], ["warn", traffic.refused],
        ["bad", traffic.failed]),
  ],
};

const burnOf = route => route.objective?.burn_rate["5m"];
const routes = new Table("routes", [
  named("Route", row => link("route", row.name)),
  offered, useful, outcome("Degraded/s", "degraded", "soft"), outcome("Refused/s", "refused", "warn"),
  outcome("Failed/s", "failed", "bad"),
  named("Main reason", row => commonestReason(row.recent) ?? none),
  { title: "p99", cell: row => duration(row.recent?.p99) },
  {
    title: "Burn, 5 min",
    cell: row => row.objective ? `${number(Math.round(burnOf(row) * 10) / 10)}×` : none,
    tone: row => burnOf(row) >= fastBurn ? "bad" : burnOf(row) > 1 ? "warn" : "idle",
  },
  state("Breaker", row => row.breaker),
], "No route matches.");

const upstreams = new Table("upstreams", [
  named("Upstream", row => link("upstream", row.name)),
  offered, useful,
  { title: "In flight / limit", cell: row => fill(row.in_flight, row.ceiling) },
  { title: "Queued", cell: row => rate(row.queue.depth) },
  { title: "Oldest", cell: row => row.queue.depth ? duration(row.queue.oldest_seconds) : none },
  {
    title: "Endpoints up",
    cell: row => outOf(row.endpoints.length - row.out, row.endpoints.length),
    tone: row => row.out === row.endpoints.length ? "bad" : row.out ? "warn" : "",
  },
  { ...named("Discovery", row => row.discovery.error ?? "ok"), tone: row => row.discovery.error ? "bad" : "idle" },
]);

const endpoints = new Table("endpoints", [
  named("Endpoint", row => row.address), named("Upstream", row => link("upstream", row.upstream)),
  state("State", row => row.state),
  { title: "Outstanding", cell: row => number(row.outstanding) },
  { title: "Weight", cell: row => number(row.weight) },
  { title: "Ejections", cell: row => number(row.ejections) },
]);

const backlog = new Table("backlog", [
  {
    ...named("Route", ({ name, jobs }) => jobs.max_bytes ? link("route", name) : `${name} (no longer takes jobs)`),
    tone: ({ jobs }) => jobs.max_bytes ? "" : "bad",
  },
  { title: "Queued", cell: ({ jobs }) => number(jobs.queued) },
  { title: "Running", cell: ({ jobs }) => number(jobs.running) },
  { title: "Oldest", cell: ({ jobs }) => jobs.queued ? duration(jobs.oldest_seconds) : none },
  { title: "Done/s", cell: ({ jobs }) => rate(jobs.completed_per_second) },
  { title: "Drains in", cell: ({ jobs }) => jobs.queued ? duration(jobs.drain_seconds) : none },
  { title: "Unknown", cell: ({ jobs }) => rate(jobs.unknown), tone: ({ jobs }) => jobs.unknown ? "bad" : "idle" },
  {
    title: "Size",
    cell: ({ jobs }) => jobs.max_bytes
      ? [`${bytes(jobs.bytes)} / ${bytes(jobs.max_bytes)}`, bar(jobs.max_bytes, ["soft", jobs.bytes])]
      : bytes(jobs.bytes),
  },
]);

const tenants = new Table("tenants", [
  named("Tenant", row => row.name || element("i", {}, "no tenant header")),
  {
    title: "Offered/s",
    cell: row => [number(row.requests), bar(row.most, ["good", row.useful], ["warn", row.requests - row.useful])],
  },
  { title: "Useful", cell: row => percent(row.useful, row.requests) },
], "No request has finished lately.");

const flags = new Table("flags", [
  named("Flag"),
  {
    title: "On",
    cell: ({ name, enabled }) => element("button", {
      className: "switch", name, role: "switch", ariaLabel: name, ariaChecked: String(enabled),
    }),
  },
]);

const budgets = new Table("budgets", [
  named("Budget"), { title: "In flight / limit", cell: row => fill(row.slots, row.max) },
]);

const shares = new Table("shares", [
  named("Limit"),
  { title: "Use / share", cell: row => fill(row.use, row.share) },
  { title: "Fleet", cell: row => number(row.max) },
]);

const fullness = limit => limit.use / (limit.share || 1);
const fullest = row => worstFirst(rowsOf(row.limits), fullness)[0];
const replicas = new Table("replicas", [
  named("Replica", row => row.ours ? `${row.replica} (this one)` : row.replica),
  state("State", row => row.state),
  { title: "Silent for", cell: row => row.state === "silent" ? duration(row.silent_seconds) : none },
  named("Fullest limit", row => fullest(row)?.name ?? none),
  { title: "Use / share", cell: row => fullest(row) ? fill(fullest(row).use, fullest(row).share) : none },
]);

const rowsOf = object => Object.entries(object).map(([name, value]) => ({ ...value, name }));
const withTraffic = row => Object.assign(row, { traffic: split(row.recent) });

// Highest first, by each measure in turn. Rows that tie keep the file's order.
function worstFirst(rows, ...measures) {
  return rows.sort((a, b) => measures.reduce((order, measure) => order || measure(b) - measure(a), 0));
}

// Rates wobble, so rows are ordered by their magnitude, or else they would swap places under the pointer.
const magnitude = value => Math.ceil(Math.log10(1 + value));
const byTraffic = [row => magnitude(row.traffic.lost), row => magnitude(row.traffic.offered)];

// A route's history names the upstream that it uses now, which a flag may have changed.
export function upstreamsIn(status, history, scope) {
  const name = history.upstream ?? scope.name;
  return rowsOf(status.upstreams).filter(row => !scope.kind || row.name === name);
}

function showNotice(id, text) {
  document.getElementById(id).hidden = !text;
  document.getElementById(id).textContent = text || "";
}

function showFleet(fleet) {
  shares.show(rowsOf(fleet?.limits ?? {}));
  const rows = (fleet?.replicas ?? []).map(row => ({ ...row, ours: row.replica === fleet.replica }));
  replicas.show(worstFirst(rows, row => row.state === "silent", row => row.ours));
  showNotice("replicas-age", fleet?.age_seconds > staleSeconds && `as they were ${duration(fleet.age_seconds)} ago`);
  showNotice("fleet-alarm", (fleet?.alarm || fleet?.error) &&
    `This replica of fleet ${fleet.name} is ${fleet.state.replace("_", " ")}${fleet.error ? ` (${fleet.error})` : ""}.`);
}

function showStore(store) {
  showNotice("store-alarm", store?.error ? `The store is failing (${store.error}).` : store?.unknown_keys &&
    `Keyed writes whose outcome is unknown: ${number(store.unknown_keys)}. See "stopbank keys list".`);
}

export function showTables(status, history, scope, filter) {
  const matches = (...names) => names.some(name => name.toLowerCase().includes(filter));

  const routeRows = rowsOf(status.routes)
    .filter(row => !scope.kind || scope.name === (scope.kind === "route" ? row.name : row.upstream))
    .filter(row => matches(row.name, row.upstream));
  routes.show(worstFirst(routeRows.map(withTraffic), row => row.breaker !== "closed", ...byTraffic));
  // The jobs of a route that is gone have nobody to deliver them.
  const shown = new Set(routeRows.map(row => row.name));
  const jobRows = Object.entries(status.jobs ?? {}).map(([name, jobs]) => ({ name, jobs })).filter(({ name, jobs }) =>
    jobs.max_bytes ? shown.has(name) : (jobs.depth || jobs.unknown) && !scope.kind && matches(name));
  backlog.show(worstFirst(jobRows, row => !row.jobs.max_bytes || row.jobs.unknown > 0, row => magnitude(row.jobs.queued)));

  const upstreamRows = upstreamsIn(status, history, scope);
  for (const row of upstreamRows) withTraffic(row).out = row.endpoints.filter(isOut).length;
  upstreams.show(worstFirst(upstreamRows.filter(row => matches(row.name)), byTraffic[0],
                            row => row.out + Boolean(row.discovery.error), byTraffic[1]));
  const endpointRows = upstreamRows.flatMap(({ name, traffic, endpoints: all }) =>
    all.filter(one => matches(one.address, name)).map(one => ({ ...one, upstream: name, traffic })));
  endpoints.show(worstFirst(endpointRows, isOut, row => row.state !== "up", ...byTraffic));

  tenants.show(history.tenants.map(row => ({ ...row, most: history.tenants[0].requests })));
  flags.show(Object.entries(status.flags).map(([name, enabled]) => ({ name, enabled })));
  budgets.show(rowsOf(status.budgets));
  showFleet(status.fleet);
  showStore(status.store);
}
