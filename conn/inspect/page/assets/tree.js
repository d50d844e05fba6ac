// The supervisor tree.

import { h, meter, plural, time, titled } from "./draw.js";

export const stuck = (a) => a.Busy >= 1e9; // inspect.StuckAfter
export const full = (a) => a.Capacity > 0 && a.Mailbox >= a.Capacity;

const CROWD = 4; // so many untroubled siblings of one name share a row
const opened = new Map(); // by path, where the reader has overridden the default

export function drawTree(actors, filtered, redraw) {
  const line = [];
  for (const a of actors) {
    const node = { ...a, children: [], stem: a.Name.replace(/#\d+$/, "") };
    line.length = a.Depth;
    line.at(-1)?.children.push(node);
    line.push(node);
    if (stuck(a) || full(a) || a.State === "restarting") for (const n of line) n.troubled = true;
    if (a.Restarts) for (const n of line) n.notable = true;
  }

  function toggle(key, open, label) {
    const button = h(`button.toggle.${open ? "open" : ""}`, label);
    button.dataset.key = key;
    button.setAttribute("aria-expanded", open);
    button.onclick = () => (opened.set(key, !open), redraw());
    return button;
  }

  function member(n) {
    const name = titled(n.Path, h("span.name", n.stem, h("span.dim", n.Name.slice(n.stem.length))));
    const parent = n.children.length > 0 || n.Omitted > 0;
    const open = opened.get(n.Path) ?? Boolean(filtered || n.troubled || n.notable || n.Depth < 2);
    const row = h(`.row.${stuck(n) || full(n) ? "bad" : ""}`,
      h(`i.dot.${n.State}.${n.Capacity ? "" : "supervisor"}`),
      parent ? toggle(n.Path, open, name) : name,
      stuck(n) && h("span.tag.bad", `stuck ${time(n.Busy)}`),
      n.State !== "running" && h("span.tag.warn", n.State),
      n.Restarts > 0 && h("span.tag.warn", plural(n.Restarts, "restart")),
      n.Mailbox > 0 && h("span.mailbox", meter(n.Mailbox, n.Capacity), `${n.Mailbox}/${n.Capacity}`));
    return h("li", row, n.LastCrash && titled(n.LastCrash, h(".crash", n.LastCrash)), parent && open && family(n));
  }

  function crowd(parent, members) {
    const key = `${parent.Path}\n${members[0].stem}`;
    const open = opened.get(key) ?? false;
    const cells = members.slice(0, 48).map((n) => titled(n.Name, h(`i.${n.Busy || n.Mailbox ? "busy" : ""}`)));
    const label = h("span.name", stemOf(members[0]), h("span.dim", ` × ${members.length}`));
    return h("li", h(".row", h("i.dot.running"), toggle(key, open, label), h("span.cells", cells)), open && h("ul", members.map(member)));
  }

  const stemOf = (n) => (n.stem.startsWith("key ") ? "key" : n.Name.replace(/[#\s-]*\d+$/, ""));

  function family(n) {
    const groups = Map.groupBy(n.children, (c) => (filtered || c.troubled || c.notable || c.State !== "running" ? c : stemOf(c)));
    return h("ul",
      [...groups.values()].map((members) => (members.length >= CROWD ? crowd(n, members) : members.map(member))),
      n.Omitted > 0 && h("li", h(".row.dim", `and ${n.Omitted.toLocaleString("en")} more; filter to find one`)));
  }

  return line[0] ? member(line[0]) : h("li.dim", filtered ? "No path contains that text." : "The system has ended.");
}
