// Numbers as an operator reads them.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const none = "–";

export function number(value) {
  return (value < 10 ? threeDigits : whole).format(value);
}

export function duration(seconds) {
  if (seconds === undefined || seconds === null) return none;
  if (seconds < 0.9995) return `${threeDigits.format(seconds * 1000)} ms`;
  return seconds < 120 ? `${threeDigits.format(seconds)} s` : `${whole.format(seconds / 60)} min`;
}

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 4);
  return `${threeDigits.format(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// Never rounds to nothing or to all.
export function percent(part, total) {
  if (!total) return none;
  if (!part || part >= total) return part ? "100%" : "0%";
  return `${Math.min(Math.max(100 * part / total, 0.1), 99.9).toFixed(1)}%`;
}

export function outOf(used, most) {
  return most === undefined || most === null ? number(used) : `${number(used)} / ${number(most)}`;
}

export function clock(milliseconds) {
  return new Date(milliseconds).toLocaleTimeString("en-GB");
}
