// The lists: problems, crashes, methods, keys, connections and clients.

import { h, keyed, titled } from "./dom.js";
import { age, bytes, clock, count, plural, rate, sum, time, whole } from "./format.js";
import { keyKey, methodKey } from "./history.js";

const MOST = 50;

// table takes rows that each have a key and cells. Long text is in a cell's title too.
export function table(headings, rows) {
  const cell = (text) => (typeof text === "string" && text.length > 16 ? titled(text, h("td.long", text)) : h("td", text));
  return h(".scroll", h("table", h("tr", headings.map((text) => h("th", text))), rows.map(({ key, cells }) => keyed(key, h("tr", cells.map(cell))))));
}

function section(title, headings, rows, total = rows.length) {
  return rows.length > 0 && keyed(title, h("section",
    h(".heading", h("h2", title), total > MOST && h("span.dim", `the busiest ${MOST} of ${whole(total)}`)),
    table(headings, rows.slice(0, MOST))));
}

// busiestFirst sorts by the first of the measures that differs.
const busiestFirst = (list, ...measures) =>
  list.toSorted((a, b) => measures.map((measure) => measure(b) - measure(a)).find(Boolean) ?? 0);

function methods({ Services }, history) {
  const all = Services.flatMap((s) => s.Methods.map((m) => ({ ...m, key: methodKey(s, m), service: s.Name })));
  const listed = all.length > MOST ? busiestFirst(all, (m) => history.lately(m.key, "Calls")) : all;
  return section("Methods", ["Method", "Calls/s", "Queue p50, p99", "Run p50, p99", "Calls", "Failed", "Refused"], listed.map((m) => {
    const now = history.last(m.key);
    const name = m.Name.startsWith(m.service + ".") ? m.Name : `${m.Name} (${m.service})`;
    const times = ["wait", "run"].map((name) => [50, 99].map((p) => h("span.percentile", time(now[name + p]))));
    return { key: m.key, cells: [name, rate(now.Calls), ...times, count(m.Calls), count(m.Failed), count(m.Refused)] };
  }));
}

function keys({ Services }, history) {
  const all = Services.flatMap((s) => s.Keys.map((k) => ({ ...k, key: keyKey(s, k), service: s.Name })));
  return section("Busiest keys", ["Key", "Service", "Waiting", "Calls/s", "Calls"],
    busiestFirst(all, (k) => k.Queued, (k) => k.Calls).map((k) => ({
      key: k.key, cells: [k.Key, k.service, count(k.Queued), rate(history.last(k.key).Calls), count(k.Calls)],
    })));
}

function connections({ Servers }, history) {
  const all = Servers.flatMap((s) => s.Connections);
  const known = all.some((c) => c.Identity);
  return section("Connections", ["Peer", "Requests/s", "In flight", "Unwritten", "Idle", ...(known ? ["Identity"] : [])],
    busiestFirst(all, (c) => Math.round(history.lately(c.Path, "Requests")), (c) => c.InFlight, (c) => c.Requests).map((c) => ({
      key: c.Path,
      cells: [c.Peer, rate(history.last(c.Path).Requests), count(c.InFlight), bytes(c.Unwritten), age(c.Idle / 1e6), ...(known ? [c.Identity ?? ""] : [])],
    })),
    sum(Servers, (s) => s.Open));
}

function clients({ Clients }, history) {
  return section("Clients", ["Server", "Requests/s", "In flight", "Waiting", "Sockets"],
    busiestFirst(Clients, (c) => c.Waiting, (c) => Math.round(history.lately(c.Path, "Requests"))).map((c) => ({
      key: c.Path, cells: [c.Addr, rate(history.last(c.Path).Requests), count(c.InFlight), count(c.Waiting), count(c.Open)],
    })));
}

export const drawTables = ({ snapshot, history }) =>
  [methods(snapshot, history), h(".pair", h("", connections(snapshot, history), clients(snapshot, history)), keys(snapshot, history))];

export const drawProblems = ({ Problems }) =>
  Problems.map((p) => keyed(`${p.Kind} ${p.Path}`, h("li.problem", h("span.tag.bad", p.Kind), " ", h("code", p.Path), " ", h("span", p.Reason))));

export function drawCrashes({ Crashes, Time }) {
  if (Crashes.length === 0) return h("li.dim", "No actor has crashed.");
  return Crashes.map((c) => keyed(c.Path, h("li",
    h(".note", h("time", clock(c.Time)), h("span", `${age(Date.parse(Time) - Date.parse(c.Time))} ago`), h("span.tag.warn", plural(c.Count, "time"))),
    h("code", c.Key ? `${c.Service}, key ${c.Key}` : c.Path.replace(/#$/, "")),
    h(".crash", c.Text))));
}
