// Feed polls the server, and knows how fresh its answers are.

const SECOND = 1000;
const LATE_AFTER = 1500;

async function request(method, url, signal) {
  const response = await fetch(url, { method, signal: AbortSignal.any([signal, AbortSignal.timeout(30 * SECOND)]) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response;
}

// fill gives each list that Go left out or wrote as null.
function fill(object, ...lists) {
  for (const list of lists) object[list] ??= [];
}

async function fetchSnapshot(match, signal) {
  const response = await request("GET", `snapshot.json?match=${encodeURIComponent(match)}`, signal);
  const s = await response.json();
  fill(s, "Actors", "Services", "Servers", "Clients", "Clusters", "Problems", "Crashes");
  for (const service of s.Services) fill(service, "Keys");
  for (const server of s.Servers) fill(server, "Connections", "Services");
  for (const cluster of s.Clusters) fill(cluster, "Nodes");
  return s;
}

export class Feed {
  #match;
  #onSnapshot;
  #run; // aborts the loop
  #asked; // when the request that has no answer yet was made
  #error; // of the last request
  #costs = [0, 0, 0]; // of the last snapshots; one slow one does not show that the system is large

  // match returns the filter to send. onSnapshot gets each snapshot, and the time until the next.
  constructor(match, onSnapshot) {
    [this.#match, this.#onSnapshot] = [match, onSnapshot];
  }

  // start asks at once, in place of any earlier loop.
  start() {
    this.#run?.abort();
    this.#run = new AbortController();
    this.#loop(this.#run.signal);
  }

  stop() {
    this.#run?.abort();
    this.#run = this.#asked = undefined;
  }

  get running() {
    return this.#run !== undefined;
  }

  // trouble says why the data is not live, if the server is the cause.
  get trouble() {
    return this.#error ?? (performance.now() - this.#asked > LATE_AFTER ? "the server is silent" : undefined);
  }

  // A large system is asked less often, so that looking takes a fiftieth of the time at most.
  // Between those snapshots, a request that costs nothing checks each second that it still answers.
  async #loop(signal) {
    for (let due = 0; !signal.aborted; ) {
      this.#asked ??= performance.now();
      const asking = performance.now() >= due ? fetchSnapshot(this.#match(), signal) : request("HEAD", ".", signal).then(() => undefined);
      const answer = await asking.catch((error) => error);
      if (signal.aborted) return;
      this.#asked = undefined;
      this.#error = answer instanceof Error ? answer.message : undefined;
      if (this.#error) {
        due = 0;
      } else if (answer) {
        this.#costs = [...this.#costs.slice(1), answer.Took];
        const interval = Math.min(Math.max(1, Math.ceil((50 * Math.min(...this.#costs)) / 1e9)), 30) * SECOND;
        due = performance.now() + interval - SECOND / 2;
        this.#onSnapshot(answer, interval);
      }
      await new Promise((resume) => setTimeout(resume, SECOND));
    }
  }
}
