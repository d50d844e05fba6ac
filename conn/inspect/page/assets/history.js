// History turns the counts of successive snapshots into rates over time. It has a track of
// samples for each service, method, key, server, connection, client and cluster.

import { sum } from "./format.js";

const SAMPLES = 60;

export const methodKey = (service, m) => `${service.Path}\n${m.Name}\n${m.Version}`;
export const keyKey = (service, k) => `${service.Path}\n${k.Key}`;
export const queued = (service) => sum(service.Lanes, (lane) => lane.Queued);

const totals = (methods) => Object.fromEntries(["Calls", "Failed", "Refused"].map((name) => [name, sum(methods, (m) => m[name])]));

// latencies are undefined, and not zero, when no call has ended.
function latencies({ Wait, Run }) {
  return Run.P99 + Wait.P99 > 0 ? { wait50: Wait.P50, wait99: Wait.P99, run50: Run.P50, run99: Run.P99 } : {};
}

// readings yields each track's key, its counts and its other figures. A count that goes
// back, or a new value of life, shows that what the track follows has started again.
function* readings({ Services, Servers, Clients, Clusters }) {
  for (const s of Services) {
    yield { key: s.Path, counts: totals(s.Methods), gauges: { queued: queued(s), ...latencies(s.Recent) } };
    for (const m of s.Methods) yield { key: methodKey(s, m), counts: totals([m]), gauges: latencies(m.Recent) };
    for (const k of s.Keys) yield { key: keyKey(s, k), counts: { Calls: k.Calls } };
  }
  for (const { Addr, Path, Requests, Refused, BytesIn, BytesOut, Open, Connections } of Servers) {
    yield { key: Addr, life: Path, counts: { Requests, Refused, BytesIn, BytesOut }, gauges: { Open } };
    for (const c of Connections) yield { key: c.Path, counts: { Requests: c.Requests } };
  }
  for (const c of Clients) yield { key: c.Path, counts: { Requests: c.Requests } };
  for (const { Path, Moves, Commits, FailedCommits, CommitTime, Owned, DueReminders } of Clusters) {
    yield { key: Path, counts: { Moves, Commits, FailedCommits, CommitTime }, gauges: { Owned, DueReminders } };
  }
}

function ratesOf(before, counts, seconds) {
  const rates = Object.fromEntries(Object.entries(counts).map(([name, n]) => [name, (n - before[name]) / seconds]));
  return { ...rates, commitMean: rates.Commits > 0 ? rates.CommitTime / rates.Commits : undefined };
}

export class History {
  #tracks = new Map();
  #started;
  #end = 0;
  #interval = 0;
  // restart is the latest one seen: what restarted, and when.
  restart;

  // add takes a snapshot, the time of its arrival and the time until the next, in milliseconds.
  add(snapshot, at, interval) {
    const taken = Date.parse(snapshot.Time);
    const interrupted = at - this.#end > 2 * this.#interval + 1000;
    for (const { key, life, counts, gauges } of readings(snapshot)) {
      const old = this.#tracks.get(key);
      const track = { life: `${snapshot.Started} ${life}`, counts, taken, samples: old?.samples ?? [] };
      const restarted = old && (old.life !== track.life || Object.keys(counts).some((name) => counts[name] < old.counts[name]));
      const continues = old && !restarted && !interrupted && old.samples.at(-1)?.at === this.#end && taken > old.taken;
      if (old && !continues) track.samples.push({ at, restarted }); // a sample without figures is a gap
      track.samples.push({ at, ...gauges, ...(continues && ratesOf(old.counts, counts, (taken - old.taken) / 1000)) });
      if (restarted && life) this.restart = { what: `The server ${key}`, when: snapshot.Time };
      this.#tracks.set(key, track);
    }
    if (snapshot.Members > 0) {
      if (this.#started && this.#started !== snapshot.Started) this.restart = { what: "The system", when: snapshot.Started };
      this.#started = snapshot.Started;
    }
    [this.#end, this.#interval] = [at, interval];
    this.#forget();
  }

  #forget() {
    for (const [key, track] of this.#tracks) {
      track.samples = track.samples.filter((sample) => sample.at >= this.#end - SAMPLES * this.#interval);
      if (track.samples.length === 0) this.#tracks.delete(key);
    }
  }

  // track returns what a chart needs.
  track(key) {
    return { samples: this.#tracks.get(key)?.samples ?? [], end: this.#end, span: SAMPLES * this.#interval };
  }

  last(key) {
    return this.track(key).samples.at(-1) ?? {};
  }

  // lately sums a rate over the last few samples, which keeps a sorted list steadier than one would.
  lately(key, name) {
    return sum(this.track(key).samples.slice(-5), (sample) => sample[name] ?? 0);
  }

  // total sums a rate over the services that have one.
  total(services, name) {
    const rates = services.map((s) => this.last(s.Path)[name]).filter((rate) => rate !== undefined);
    return rates.length > 0 ? sum(rates, (rate) => rate) : undefined;
  }
}
