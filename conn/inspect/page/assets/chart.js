// Charts and meters.

import { h, svg } from "./dom.js";
import { age } from "./format.js";

export function meter(used, capacity) {
  const percent = used > 0 ? Math.max(4, Math.min(100, Math.round((100 * used) / capacity))) : 0;
  const level = used >= capacity ? "bad" : used >= 0.7 * capacity ? "warn" : "";
  return svg("svg", { class: `meter ${level}` }, svg("rect", { width: `${percent}%`, height: "100%" }));
}

// roundUp returns 1, 2 or 5 times a power of ten.
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 5].find((step) => step * power >= n) ?? 10);
}

// trace returns the path through a series. It breaks where there is no data, and a lone point is a dot.
function trace(samples, name, x, y) {
  return samples.map((sample, i) => {
    if (sample[name] === undefined) return "";
    const point = `${x(sample.at).toFixed(1)} ${y(sample[name]).toFixed(1)}`;
    return samples[i - 1]?.[name] === undefined ? `M${point}h0` : `L${point}`;
  }).join("");
}

// chart draws a track's samples from zero up. series gives the name of a figure for each
// class of line, and format writes the top of the scale with its unit.
export function chart({ samples, end, span }, series, format) {
  const values = (name) => samples.map((sample) => sample[name]).filter((value) => value !== undefined);
  const all = Object.values(series).flatMap(values);
  const top = roundUp(Math.max(1, ...all));
  const x = (at) => 100 - (100 * (end - at)) / span;
  const y = (value) => 96 - (92 * value) / top;
  const lines = Object.entries(series).filter(([style, name]) => style === "main" || values(name).some(Boolean));
  return h(".chart",
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      samples.filter((sample) => sample.restarted).map(({ at }) => svg("path", { class: "restart", d: `M${x(at).toFixed(1)} 0v100` })),
      lines.reverse().map(([style, name]) => svg("path", { class: style, d: trace(samples, name, x, y) }))),
    h(".axes", h("span", all.length > 0 ? `0 to ${format(top)}` : "no data"), h("span", `last ${age(span)}`)));
}
