// What the page makes of the rates in a `recent` member, which is null when no request has finished.

export function split(recent) {
  const { useful = 0, fallback = 0, refused = 0, error = 0, broken = 0, cancelled = 0 } = recent?.outcomes ?? {};
  const failed = error + broken;
  const lost = fallback + refused + failed;
  return { offered: useful + lost + cancelled, useful, degraded: fallback, refused, failed, cancelled, lost };
}

export function toneOf(recent) {
  const { offered, lost } = split(recent);
  if (!offered) return "idle";
  if (!lost) return "good";
  return lost / offered < 0.1 ? "warn" : "bad";
}

export function commonestReason(recent) {
  return Object.entries(recent?.refused ?? {}).sort((a, b) => b[1] - a[1])[0]?.[0];
}
