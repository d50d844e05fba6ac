import { bytes, count, h, plural, rate, time, titled } from "./draw.js";
import { History, methodKey } from "./history.js";
import { drawPipelines, fullLanes } from "./pipeline.js";
import { drawTree, full, stuck } from "./tree.js";

const $ = (id) => document.getElementById(id);
const history = new History();
let snapshot;
let timer;
let polls = 0;
let paused = false;

function problems({ Actors, Services, Servers }) {
  const list = [];
  for (const a of Actors) {
    const mailbox = full(a) ? `its mailbox of ${a.Capacity} is full` : "";
    if (stuck(a)) list.push(["Stuck", a.Path, `${time(a.Busy)} on ${a.Method ?? "one message"}${mailbox && ", and " + mailbox}`]);
    else if (mailbox) list.push(["Full", a.Path, mailbox]);
    if (a.State === "restarting") list.push(["Down", a.Path, a.LastCrash ?? "waiting to restart"]);
  }
  for (const s of Services) {
    for (const lane of fullLanes(s)) list.unshift(["Full", s.Path, `${plural(lane.Queued, "call")} in the ${lane.Name} lane; more are refused`]);
  }
  for (const s of Servers) {
    if (s.BudgetUsed >= 0.95 * s.Budget) list.unshift(["Full", s.Path, `its budget of ${bytes(s.Budget)} is spent`]);
  }
  return list;
}

function table(title, headings, rows, total = rows.length) {
  const MOST = 50;
  return rows.length > 0 && h("section",
    h(".heading", h("h2", title), total > MOST && h("span.dim", `the busiest ${MOST} of ${total.toLocaleString("en")}`)),
    h("table", h("tr", headings.map((text) => h("th", text))),
      rows.slice(0, MOST).map(([name, ...cells]) => h("tr", titled(name, h("td", name)), cells.map((cell) => h("td", cell))))));
}

// busiest keeps a short list in its order, so that its rows stay put.
const busiest = (list, load) => (list.length > 50 ? list.toSorted((a, b) => load(b) - load(a)) : list);

function tables({ Services, Servers, Clients }) {
  const methods = Services.flatMap((s) => s.Methods.map((m) => ({ ...m, now: history.last(methodKey(s, m)), service: s.Name })));
  const requests = (x) => rate(history.last(x.Path).Requests);
  return [
    table("Methods", ["Method", "Calls/s", "Queue", "Run", "Calls", "Failed", "Refused"],
      busiest(methods, (m) => m.now.Calls ?? 0).map((m) => [m.Name.startsWith(m.service + ".") ? m.Name : `${m.Name} (${m.service})`,
        rate(m.now.Calls), time(m.now.wait), time(m.now.run), count(m.Calls), count(m.Failed), count(m.Refused)])),
    h(".pair",
      table("Connections", ["Peer", "Requests/s", "In flight", "Unwritten", "Idle"],
        busiest(Servers.flatMap((s) => s.Connections), (c) => c.InFlight).map((c) =>
          [c.Identity ? `${c.Identity} at ${c.Peer}` : c.Peer, requests(c), count(c.InFlight), bytes(c.Unwritten), time(c.Idle >= 1e9 ? c.Idle : undefined)]),
        Servers.reduce((n, s) => n + s.Open, 0)),
      table("Clients", ["Server", "Requests/s", "In flight", "Waiting", "Sockets"],
        busiest(Clients, (c) => c.InFlight + c.Waiting).map((c) => [c.Addr, requests(c), count(c.InFlight), count(c.Waiting), count(c.Open)]))),
  ].filter(Boolean);
}

function verdict(level, text) {
  $("verdict").className = `pill ${level}`;
  $("verdict").textContent = text;
  document.title = `${text} · Stagecoach`;
}

function draw() {
  const focus = document.activeElement?.dataset.key;
  const list = problems(snapshot);
  const unlisted = Math.max(0, snapshot.Stuck - snapshot.Actors.filter(stuck).length);
  const total = list.length + unlisted;
  const shown = list.slice(0, 5);
  verdict(total ? "bad" : "good", total ? plural(total, "problem") : "healthy");
  $("alerts").replaceChildren(
    ...shown.map(([kind, path, why]) => h("li", h("span.tag.bad", kind), h("code", path), h("span", why))),
    ...(total > shown.length ? [h("li", `${plural(total - shown.length, "problem")} not listed here`)] : []));

  const now = history.last("");
  const totals = { actors: snapshot.Members.toLocaleString("en"), "calls/s": rate(now.Calls), "refused/s": rate(now.Refused), "dead letters": count(snapshot.DeadLetters) };
  $("totals").replaceChildren(...Object.entries(totals).map(([name, value]) => h("", h("dt", name), h("dd", value))));
  $("pipelines").replaceChildren(...drawPipelines(snapshot, history));
  $("tables").replaceChildren(...tables(snapshot));
  $("tree").replaceChildren(drawTree(snapshot.Actors, $("match").value !== "", draw));
  if (focus) [...document.querySelectorAll("[data-key]")].find((e) => e.dataset.key === focus)?.focus({ preventScroll: true });
}

async function fetchSnapshot() {
  const response = await fetch(`snapshot.json?match=${encodeURIComponent($("match").value)}`, { signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  const s = await response.json();
  for (const list of ["Actors", "Services", "Servers", "Clients"]) s[list] ??= [];
  for (const server of s.Servers) server.Connections ??= [];
  return s;
}

async function poll() {
  clearTimeout(timer);
  const mine = ++polls;
  const answer = await fetchSnapshot().catch((error) => error);
  if (mine !== polls) return;
  const failed = answer instanceof Error;
  // A large system is asked less often, so that looking takes a fiftieth of the time at most.
  if (!paused && !document.hidden) timer = setTimeout(poll, failed ? 2000 : Math.min(Math.max(1000, (50 * answer.Took) / 1e6), 30000));
  document.body.classList.toggle("stale", failed);
  if (failed) return verdict("warn", `no answer: ${answer.message}`);
  history.add((snapshot = answer));
  draw();
}

$("match").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(poll, 300);
};
$("pause").onclick = () => {
  paused = !paused;
  $("pause").textContent = paused ? "Resume" : "Pause";
  $("pause").setAttribute("aria-pressed", paused);
  if (paused) clearTimeout(timer);
  else poll();
};
document.onvisibilitychange = () => document.hidden || paused || poll();
poll();
