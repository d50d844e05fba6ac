// The page's state, its header and its controls. The verdicts are the server's, in the snapshot.

import { h, keyed, update } from "./dom.js";
import { Feed } from "./feed.js";
import { age, clock, count, plural, rate, whole } from "./format.js";
import { History } from "./history.js";
import { drawPipelines } from "./pipeline.js";
import { drawCrashes, drawProblems, drawTables } from "./tables.js";
import { Tree } from "./tree.js";

const $ = (id) => document.getElementById(id);
const history = new History();
const tree = new Tree();
let snapshot;
let arrived; // when the snapshot did
let pace; // the time between snapshots
let paused = false;
let large = true; // the server cannot send the whole tree, or has yet to say

// The page filters a small tree by itself, so that a pause keeps all of it.
const feed = new Feed(() => (large && snapshot ? $("match").value : ""), (next, interval) => {
  const first = !snapshot;
  [snapshot, arrived, pace, large] = [next, Date.now(), interval, next.Actors.length < next.Members];
  history.add(snapshot, performance.now(), interval);
  draw();
  if (first && large && $("match").value) feed.start();
});

function verdict() {
  const found = snapshot?.Problems.length;
  const words = found > 0 ? plural(found, "problem") : "healthy";
  if (!feed.running) return ["", snapshot ? `paused: ${words}` : "paused"];
  if (feed.trouble) return ["warn", "no answer"];
  if (!snapshot) return ["", "connecting"];
  return [found > 0 ? "bad" : "good", words];
}

function notices() {
  const notice = (kind, text) => keyed(kind, h("li.notice", h("span.tag.warn", kind), " ", h("span", text)));
  const data = snapshot ? `The data is from ${clock(arrived)}, ${age(Date.now() - arrived)} ago.` : "There is no data yet.";
  return [
    !feed.running && notice("Paused", data),
    feed.running && feed.trouble && notice("Stale", `No answer (${feed.trouble}). ${data}`),
    snapshot && drawProblems(snapshot),
    feed.running && !feed.trouble && pace > 2000 && keyed("pace", h("li.dim", `Snapshots are slow, so one is taken every ${age(pace)}. ${data}`)),
    history.restart && notice("Restart", `${history.restart.what} restarted at ${clock(history.restart.when)}.`),
    !getSelection().isCollapsed && keyed("held", h("li.dim", "Selected text is not updated.")),
  ].flat().filter(Boolean);
}

// drawStatus is all that changes with time alone.
function drawStatus() {
  const [level, words] = verdict();
  const stale = feed.running && Boolean(feed.trouble);
  $("verdict").className = `pill ${level}`;
  if ($("verdict").textContent !== words) $("verdict").textContent = words;
  document.title = `${words} · Stagecoach`;
  document.body.classList.toggle("stale", stale);
  const list = notices();
  $("alerts").className = snapshot?.Problems.length > 0 ? "bad" : "";
  update($("alerts"), list.length > 0 ? list : snapshot && h("li.dim", "No problems."));
  if (!snapshot) return;
  const perSecond = (name) => rate(stale ? undefined : history.total(snapshot.Services, name));
  const totals = {
    actors: whole(snapshot.Members), "calls/s": perSecond("Calls"), "failed/s": perSecond("Failed"),
    "refused/s": perSecond("Refused"), "dead letters": count(snapshot.DeadLetters),
  };
  update($("totals"), Object.entries(totals).map(([name, value]) => h("", h("dt", name), h("dd", value))));
}

function drawTree() {
  if (!snapshot) return;
  const partial = paused && large;
  update($("tree"), tree.draw(snapshot, $("match").value),
    partial && h("li.dim", `The paused data has ${whole(snapshot.Actors.length)} of ${plural(snapshot.Members, "actor")}.`));
}

function draw() {
  drawStatus();
  drawTree();
  update($("pipelines"), drawPipelines({ snapshot, history }));
  update($("tables"), drawTables({ snapshot, history }));
  update($("crashes"), drawCrashes(snapshot));
}

function startOrStop() {
  if (paused || document.hidden) feed.stop();
  else feed.start();
  drawStatus();
}

let typing;
$("match").value = new URLSearchParams(location.search).get("match") ?? "";
$("match").oninput = () => {
  const match = $("match").value;
  window.history.replaceState(null, "", match ? `?${new URLSearchParams({ match })}` : location.pathname);
  tree.refilter();
  drawTree();
  clearTimeout(typing);
  if (large) typing = setTimeout(startOrStop, 300);
};
$("tree").onclick = ({ target }) => {
  const button = target.closest(".toggle");
  if (!button) return;
  tree.toggle(button);
  drawTree();
};
$("pause").onclick = () => {
  paused = !paused;
  $("pause").textContent = paused ? "Resume" : "Pause";
  startOrStop();
  drawTree();
};
document.onvisibilitychange = startOrStop;
setInterval(drawStatus, 250);
feed.start();
