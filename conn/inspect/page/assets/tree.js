// The supervisor tree.

import { meter } from "./chart.js";
import { h, keyed, set, titled } from "./dom.js";
import { matches, wordsOf } from "./filter.js";
import { plural, time, whole } from "./format.js";

const CROWD = 4; // so many ordinary siblings of one name share a row
const STUCK_AFTER = 1e9; // inspect.StuckAfter, for a row's colour; the verdicts come from the server

const stuck = (a) => a.Busy >= STUCK_AFTER;
const troubled = (a) => stuck(a) || (a.Capacity > 0 && a.Mailbox >= a.Capacity) || a.State === "restarting";
const crashed = (a) => a.Restarts > 0 || a.Crashes > 0;
const stemOf = (a) => (a.Name.startsWith("key ") ? "key" : a.Name.replace(/[#\s-]*\d+$/, ""));

// grow links the list into nodes, and marks those that are notable or match, with their ancestors.
function grow(actors, words) {
  const ancestry = [];
  for (const a of actors) {
    const node = { ...a, children: [] };
    ancestry.length = a.Depth;
    ancestry.at(-1)?.children.push(node);
    ancestry.push(node);
    const notable = troubled(a) || crashed(a) || a.Queued > 1;
    const matched = matches(a.Path, words);
    for (const n of ancestry) Object.assign(n, { notable: n.notable || notable, matched: n.matched || matched });
  }
  return ancestry[0];
}

function tags(n) {
  return [
    stuck(n) && h("span.tag.bad", `stuck ${time(n.Busy)}`),
    n.Queued > 0 && h("span.tag.warn", `${whole(n.Queued)} waiting`),
    n.State !== "running" && h("span.tag.warn", n.State),
    n.Restarts > 0 && h("span.tag.warn", plural(n.Restarts, "restart")),
    n.Crashes > 0 && h("span.tag.warn", plural(n.Crashes, "crash", "crashes")),
    n.Method && h("span.method.dim", `running ${n.Method}`),
    n.Mailbox > 0 && h("span.mailbox", meter(n.Mailbox, n.Capacity), `${n.Mailbox}/${n.Capacity}`),
  ];
}

function dot(n) {
  const level = troubled(n) ? "bad" : crashed(n) || n.State !== "running" ? "warn" : "";
  return h(`i.dot.${level}.${n.Capacity ? "" : "supervisor"}`);
}

export class Tree {
  #opened = new Map(); // by key, where the reader has overridden the default
  #filtered = false;

  // toggle opens or closes the row of a button that draw made.
  toggle(button) {
    this.#opened.set(button.dataset.key, button.ariaExpanded !== "true");
  }

  // refilter opens the rows that the reader has closed, which might hide a match.
  refilter() {
    this.#opened.clear();
  }

  draw({ Actors, Members }, match) {
    const words = wordsOf(match);
    const root = grow(Actors, words);
    this.#filtered = words.length > 0;
    if (Members === 0) return h("li.dim", "The system has ended.");
    return root?.matched ? this.#member(root) : h("li.dim", "No path matches.");
  }

  #button(key, open, label) {
    return keyed(key, set({ "aria-expanded": open }, h("button.toggle", label)));
  }

  #member(n) {
    const stem = n.Name.replace(/#\d+$/, "");
    const name = titled(n.Path, h("span.name", stem, h("span.dim", n.Name.slice(stem.length))));
    const parent = n.children.some((child) => child.matched) || n.Omitted > 0;
    const open = this.#opened.get(n.Path) ?? (this.#filtered || n.notable || n.Depth < 2);
    return keyed(n.Path, h("li",
      h(`.row.${troubled(n) ? "bad" : ""}`, dot(n), parent ? this.#button(n.Path, open, name) : name, tags(n)),
      n.LastCrash && h(".crash", n.LastCrash),
      parent && open && this.#family(n)));
  }

  // family gives each notable child a row, unless there is a crowd of those too.
  #family(n) {
    const groupOf = (c) => (this.#filtered || c.Queued > 1 ? c.Path : `${troubled(c)} ${c.notable} ${c.State} ${stemOf(c)}`);
    const groups = Map.groupBy(n.children.filter((child) => child.matched), groupOf);
    return h("ul",
      [...groups].map(([group, members]) => (members.length >= CROWD ? this.#crowd(`${n.Path}\n${group}`, members) : members.map((m) => this.#member(m)))),
      n.Omitted > 0 && h("li", h(".row.dim", `and ${whole(n.Omitted)} more; filter to find one`)));
  }

  #crowd(key, members) {
    const [first] = members;
    const open = this.#opened.get(key) ?? (first.notable && members.length <= 10);
    const label = h("span.name", stemOf(first), h("span.dim", ` × ${members.length}`));
    const cells = members.slice(0, 48).map((n) => titled(n.Name, h(`i.cell.${n.Busy || n.Mailbox ? "busy" : ""}`)));
    return keyed(key, h("li",
      h(`.row.${troubled(first) ? "bad" : ""}`, dot(first), this.#button(key, open, label),
        members.every(stuck) ? h("span.tag.bad", "stuck") : h("span.cells", cells)),
      open && h("ul", members.map((m) => this.#member(m)))));
  }
}
