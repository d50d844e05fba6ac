// History turns the counts of successive snapshots into rates and means over time.

import { sum } from "./draw.js";

const SAMPLES = 60;
const COUNTS = ["Calls", "Failed", "Refused", "QueueTime", "RunTime"];

export const methodKey = (service, m) => `${service.Path}\n${m.Name}\n${m.Version}`;
export const queued = (service) => sum(service.Lanes, (lane) => lane.Queued);

export class History {
  #tracks = new Map();
  #time;

  add(snapshot) {
    const now = Date.parse(snapshot.Time);
    const seconds = (now - this.#time) / 1000;
    const tracks = new Map(); // what has left the snapshot is forgotten
    const note = (key, counts, gauges) => {
      const old = this.#tracks.get(key);
      const samples = old?.samples.slice(1 - SAMPLES) ?? [];
      if (old && seconds > 0) {
        const sample = { ...gauges };
        for (const name in counts) sample[name] = Math.max(0, counts[name] - old.counts[name]) / seconds;
        if (sample.Calls > 0) Object.assign(sample, { wait: sample.QueueTime / sample.Calls, run: sample.RunTime / sample.Calls });
        samples.push(sample);
      }
      tracks.set(key, { counts, samples });
    };
    const totals = (methods) => Object.fromEntries(COUNTS.map((name) => [name, sum(methods, (m) => m[name])]));

    note("", totals(snapshot.Services.flatMap((s) => s.Methods)));
    for (const s of snapshot.Services) {
      note(s.Path, totals(s.Methods), { queued: queued(s) });
      for (const m of s.Methods) note(methodKey(s, m), totals([m]));
    }
    for (const { Path, Requests, Refused, BytesIn, BytesOut, Open } of snapshot.Servers) {
      note(Path, { Requests, Refused, BytesIn, BytesOut }, { Open });
    }
    for (const { Path, Requests } of [...snapshot.Clients, ...snapshot.Servers.flatMap((s) => s.Connections)]) note(Path, { Requests });
    this.#tracks = tracks;
    this.#time = now;
  }

  last(key) {
    return this.#tracks.get(key)?.samples.at(-1) ?? {};
  }

  series(key, name) {
    return this.#tracks.get(key)?.samples.map((sample) => sample[name]) ?? [];
  }
}
