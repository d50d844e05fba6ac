// A server's stages, from listener to responder.

import { bytes, chart, count, h, meter, rate, time, titled } from "./draw.js";
import { queued } from "./history.js";

const MOST = 12; // services drawn for one server; those in trouble come first

export const fullLanes = (service) => service.Lanes.filter((lane) => lane.Queued >= lane.Capacity);
const troubled = (service) => service.Stuck > 0 || fullLanes(service).length > 0;

const figure = (value, unit) => h(".figure", h("b", value), " ", h("span", unit));
const note = (...parts) => h(".note", parts);
const stage = (classes, title, ...content) => h(`.stage.${classes}`, h("h3", title), content);

function serviceRow(s, history) {
  const now = history.last(s.Path);
  const series = (name) => history.series(s.Path, name);
  const lanes = s.Lanes.filter((lane, i) => i === 0 || lane.Queued > 0);
  const isFull = fullLanes(s).length > 0;
  return h(`.service.${troubled(s) ? "bad" : ""}`,
    h(".label", titled(s.Path, h("b", s.Name)),
      s.Stuck > 0 && h("span.tag.bad", `${s.Stuck} stuck`),
      isFull && h("span.tag.bad", "queue full"),
      now.Refused > 0 && h("span.tag.warn", `${rate(now.Refused)} refused/s`),
      now.Failed > 0 && h("span.tag.warn", `${rate(now.Failed)} failed/s`)),
    stage(`into.${isFull ? "bad" : ""}`, "Queue",
      figure(count(queued(s)), "waiting"),
      lanes.map((lane) => titled(`${bytes(lane.Bytes)} in the ${lane.Name} lane`,
        note(lane.Name, meter(lane.Queued, lane.Capacity), `of ${count(lane.Capacity)}`))),
      chart({ main: series("queued") }, count)),
    stage(s.Stuck > 0 ? "bad" : "", "Handlers",
      figure(rate(now.Calls), "calls/s"),
      note(`${count(s.Busy)} of ${count(s.Handlers)} busy`, s.Kept > 0 && ` · ${count(s.Kept)} kept`),
      chart({ main: series("Calls"), second: series("Refused") }, rate)),
    stage("latency", "Mean latency",
      figure(time(now.run), "running"),
      note(h("span.second", time(now.wait)), "in the queue"),
      chart({ main: series("run"), second: series("wait") }, time)));
}

function serviceRows(services, history) {
  const shown = services.length > MOST ? services.toSorted((a, b) => troubled(b) - troubled(a)).slice(0, MOST) : services;
  return h(".services", shown.map((s) => serviceRow(s, history)),
    services.length > MOST && note(`and ${services.length - MOST} more services`));
}

function serverPipeline(s, services, history) {
  const now = history.last(s.Path);
  const series = (name) => history.series(s.Path, name);
  return h("section",
    h(".heading", h("h2", "Server ", h("code", s.Addr)),
      h(".note.budget", "Budget", meter(s.BudgetUsed, s.Budget), `${bytes(s.BudgetUsed)} of ${bytes(s.Budget)}`)),
    h(".pipeline",
      h(".side",
        stage("down", "Listener", figure(count(s.Open), "connected"), note(`${count(s.Culled)} culled · ${count(s.Denied)} denied`),
          chart({ main: series("Open") }, count)),
        stage("into", "Readers", figure(rate(now.Requests), "requests/s"), note(`${count(s.InFlight)} in flight · ${bytes(now.BytesIn ?? 0)}/s`),
          chart({ main: series("Requests"), second: series("Refused") }, rate))),
      serviceRows(services, history),
      h(".side",
        stage("from", "Responders", figure(`${bytes(now.BytesOut ?? 0)}/s`, ""), note(`${bytes(s.Unwritten)} unwritten`),
          chart({ main: series("BytesOut") }, bytes)))));
}

export function drawPipelines({ Servers, Services }, history) {
  const offered = new Set(Servers.flatMap((s) => s.Services));
  const inside = Services.filter((s) => !offered.has(s.Path));
  return [
    ...Servers.slice(0, MOST).map((server) => serverPipeline(server, Services.filter((s) => server.Services.includes(s.Path)), history)),
    ...(Servers.length > MOST ? [note(`and ${Servers.length - MOST} more servers`)] : []),
    ...(inside.length > 0 ? [h("section", h(".heading", h("h2", "In process")), serviceRows(inside, history))] : []),
  ];
}
