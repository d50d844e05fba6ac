// Elements, numbers and charts. Strings become text nodes here, and never markup.

export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length > 0) element.className = classes.join(" ").trim();
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function titled(title, element) {
  element.title = title;
  return element;
}

export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function scaled(n, units) {
  const [size, unit] = units.findLast(([size]) => n >= size * 0.9995) ?? units[0];
  return Number((n / size).toPrecision(3)) + unit;
}

export const count = (n) => scaled(n, [[1, ""], [1e3, "k"], [1e6, "M"], [1e9, "G"]]);
export const rate = (n) => (n === undefined ? "–" : count(n < 10 ? Math.round(n * 10) / 10 : Math.round(n)));
export const bytes = (n) => scaled(Math.round(n), [[1, " B"], [2 ** 10, " KiB"], [2 ** 20, " MiB"], [2 ** 30, " GiB"]]);
export const time = (ns) =>
  ns === undefined ? "–" : scaled(Math.round(ns), [[1, " ns"], [1e3, " µs"], [1e6, " ms"], [1e9, " s"], [6e10, " min"], [36e11, " h"]]);

export function meter(used, capacity) {
  const fill = h("i");
  fill.style.width = used > 0 ? `max(3px, ${Math.min(100, (100 * used) / capacity)}%)` : 0;
  return h(`span.meter.${used >= capacity ? "bad" : used >= 0.7 * capacity ? "warn" : ""}`, fill);
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// chart draws each series, named by its class, from zero up to their common peak.
export function chart(series, format) {
  const peak = Math.max(0, ...Object.values(series).flat().filter((v) => v !== undefined));
  const span = Math.max(15, series.main.length); // a young chart is stretched
  const plot = svg("svg", { viewBox: `0 0 ${span - 1} 100`, preserveAspectRatio: "none" });
  for (const [name, values] of Object.entries(series)) {
    const points = values.map((v = 0, i) => [span - values.length + i, 99 - (94 * v) / (peak || 1)]);
    if (points.length < 2 || (name !== "main" && !values.some(Boolean))) continue;
    const floor = [[span - 1, 100], [points[0][0], 100]];
    plot.append(svg("polygon", { class: name, points: [...points, ...floor].join(" ") }));
    plot.append(svg("polyline", { class: name, points: points.join(" ") }));
  }
  return titled(`The last ${series.main.length} samples; peak ${format(peak)}`, h(".chart", plot));
}
