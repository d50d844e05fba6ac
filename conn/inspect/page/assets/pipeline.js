// A server's stages, from listener to responder, and a cluster's figures.

import { chart, meter } from "./chart.js";
import { h, keyed, titled } from "./dom.js";
import { bytes, count, flow, plural, rate, sum, time } from "./format.js";
import { queued } from "./history.js";
import { table } from "./tables.js";

const MOST = 12; // services drawn for one server; those in trouble come first

const figure = (value, unit) => h(".figure", h("b", value), " ", h("span", unit));
const note = (...parts) => h(".note", parts);
const stage = (classes, title, ...content) => h(`.stage.${classes}`, h("h3", title), content);
const perSecond = (n) => `${rate(n)}/s`;

function serviceRow(s, { snapshot, history }) {
  const now = history.last(s.Path);
  const track = history.track(s.Path);
  const lane = s.Lanes.reduce((a, b) => (b.Queued > a.Queued ? b : a));
  const kinds = new Set(snapshot.Problems.filter((p) => p.Path === s.Path).map((p) => p.Kind));
  const alarm = (...these) => (these.some((kind) => kinds.has(kind)) ? "bad" : "");
  const crashes = sum(snapshot.Crashes.filter((c) => c.Service === s.Path), (c) => c.Count);
  return keyed(s.Path, h(`.service.${kinds.size > 0 ? "bad" : ""}`,
    h(".label", titled(s.Path, h("b", s.Name)),
      s.Stuck > 0 && h("span.tag.bad", `${s.Stuck} stuck`),
      now.Refused > 0 && h("span.tag.warn", `${rate(now.Refused)} refused/s`),
      now.Failed > 0 && h("span.tag.bad", `${rate(now.Failed)} failed/s`),
      crashes > 0 && h("span.tag.warn", plural(crashes, "crash", "crashes"))),
    stage(alarm("Full", "Refusing", "Late"), "Queue",
      figure(count(queued(s)), "waiting"),
      titled(`${bytes(lane.Bytes)} in the ${lane.Name} lane`, note(lane.Name, meter(lane.Queued, lane.Capacity), `of ${count(lane.Capacity)}`)),
      chart(track, { main: "queued" }, (n) => plural(n, "call"))),
    stage(alarm("Stuck", "Failing", "Crashed"), "Handlers",
      figure(rate(now.Calls), "calls/s"),
      note(`${count(s.Busy)} busy, ${s.Limit ? `limit ${count(s.Limit)}` : `${count(s.Handlers)} live`}${s.Kept > 0 ? `, ${count(s.Kept)} kept` : ""}`),
      chart(track, { main: "Calls", second: "Refused", third: "Failed" }, perSecond)),
    latency("Queue time", now, track, "wait"),
    latency("Run time", now, track, "run")));
}

const latency = (title, now, track, name) =>
  stage(name, title,
    figure(time(now[`${name}50`]), h("span.main", "p50")),
    note(time(now[`${name}99`]), h("span.second", "p99")),
    chart(track, { main: `${name}50`, second: `${name}99` }, time));

function serviceRows(services, view) {
  const troubled = (s) => view.snapshot.Problems.some((p) => p.Path === s.Path);
  const shown = services.length > MOST ? services.toSorted((a, b) => troubled(b) - troubled(a)).slice(0, MOST) : services;
  return h(".services", shown.map((s) => serviceRow(s, view)),
    services.length > MOST && note(`and ${plural(services.length - MOST, "more service")}`));
}

function serverPipeline(s, view) {
  const now = view.history.last(s.Addr);
  const track = view.history.track(s.Addr);
  return keyed(s.Addr, h("section",
    h(".heading", h("h2", "Server ", h("code", s.Addr)),
      h(".note.budget", "Budget", meter(s.BudgetUsed, s.Budget), `${bytes(s.BudgetUsed)} of ${bytes(s.Budget)}`)),
    h(".stages",
      stage("into", "Listener", figure(count(s.Open), "connected"), note(`${count(s.Culled)} culled, ${count(s.Denied)} denied`),
        chart(track, { main: "Open" }, (n) => plural(n, "peer"))),
      stage("down", "Readers", figure(rate(now.Requests), "requests/s"),
        note(`${count(s.InFlight)} in flight, `, now.Refused > 0 ? h("span.second", `${rate(now.Refused)} refused/s`) : flow(now.BytesIn)),
        chart(track, { main: "Requests", second: "Refused" }, perSecond)),
      stage("up", "Responders", figure(flow(now.BytesOut), ""), note(`${bytes(s.Unwritten)} unwritten`),
        chart(track, { main: "BytesOut" }, flow))),
    serviceRows(view.snapshot.Services.filter((service) => s.Services.includes(service.Path)), view)));
}

function cluster(c, { history }) {
  const now = history.last(c.Path);
  const track = history.track(c.Path);
  return keyed(c.Path, h("section.cluster",
    h(".heading", h("h2", "Cluster ", h("code", c.Name)), note(plural(c.Nodes.length, "node"))),
    h(".service",
      stage(c.Unowned > 0 || c.Trouble ? "bad" : "", "Shards", figure(count(c.Owned), `of ${count(c.Shards)} here`),
        note(`${count(c.Moving)} moving, ${plural(c.Moves, "move")}`), chart(track, { main: "Owned" }, (n) => plural(n, "shard"))),
      stage("", "Commits", figure(rate(now.Commits), "commits/s"), note(`${count(c.FailedCommits)} failed`),
        chart(track, { main: "Commits", third: "FailedCommits" }, perSecond)),
      stage("", "Commit time", figure(time(now.commitMean), "mean"), note("of the last sample"), chart(track, { main: "commitMean" }, time)),
      stage("", "Reminders", figure(count(c.DueReminders), "due"), note(c.DueReminders > 0 ? `up to ${time(c.ReminderDelay)} late` : "none late"),
        chart(track, { main: "DueReminders" }, (n) => `${count(n)} due`))),
    table(["Node", "Address", "State", "Version", "Shards"],
      c.Nodes.map((n) => ({ key: n.Name, cells: [n.Name + (n.Name === c.Node ? " (this one)" : ""), n.Addr, n.State, n.Version, n.Shards] })))));
}

// drawPipelines takes a view: the snapshot, and the history that ends with it.
export function drawPipelines(view) {
  const { Servers, Services, Clusters } = view.snapshot;
  const offered = new Set(Servers.flatMap((s) => s.Services));
  const inside = Services.filter((s) => !offered.has(s.Path));
  return [
    Servers.slice(0, MOST).map((server) => serverPipeline(server, view)),
    Servers.length > MOST && note(`and ${plural(Servers.length - MOST, "more server")}`),
    inside.length > 0 && h("section", h(".heading", h("h2", "In process")), serviceRows(inside, view)),
    Clusters.map((c) => cluster(c, view)),
  ];
}
