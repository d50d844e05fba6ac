// Numbers as text. A figure that there is no data for is undefined, and shows as a dash.

const NO_DATA = "–";

function scaled(n, units) {
  if (n === undefined) return NO_DATA;
  const [size, unit] = units.findLast(([size]) => n >= size * 0.9995) ?? units[0];
  return Number((n / size).toPrecision(3)) + unit;
}

export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
export const whole = (n) => n.toLocaleString("en");
export const plural = (n, noun, nouns = noun + "s") => `${whole(n)} ${n === 1 ? noun : nouns}`;
export const count = (n) => scaled(n, [[1, ""], [1e3, "k"], [1e6, "M"], [1e9, "G"]]);
export const rate = (n) => count(n && (n < 10 ? Math.round(n * 10) / 10 : Math.round(n)));
export const bytes = (n) => scaled(n && Math.round(n), [[1, " B"], [2 ** 10, " KiB"], [2 ** 20, " MiB"], [2 ** 30, " GiB"]]);
export const flow = (n) => scaled(n && Math.round(n), [[1, " B/s"], [1e3, " kB/s"], [1e6, " MB/s"], [1e9, " GB/s"]]);
export const time = (ns) => scaled(ns && Math.round(ns), [[1, " ns"], [1e3, " µs"], [1e6, " ms"], [1e9, " s"], [6e10, " min"], [36e11, " h"]]);
export const age = (ms) => (ms < 1000 ? "0 s" : time(Math.floor(ms / 1000) * 1e9));

// clock gives a time in the reader's zone, with its date unless that is today.
export function clock(when) {
  const date = new Date(when);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString("en-GB") : date.toLocaleString("sv"); // Swedish writes dates as ISO does
}
