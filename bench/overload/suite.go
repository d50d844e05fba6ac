package overload

import (
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
)

func init() {
	harness.Register("overload", suite)
	harness.Register("concurrency", concurrencyWorkloads)
}

const (
	workTime = 20 * time.Millisecond
	capacity = int(handlers * time.Second / workTime) // calls a second, if waits were exact
	deadline = 200 * time.Millisecond
)

var (
	goodput        = harness.Gain("percent_of_capacity", "answered in time, % of capacity")
	normalP99      = harness.Cost("normal_p99_ms", "normal p99 ms")
	priorityP99    = harness.Cost("priority_p99_ms", "priority p99 ms")
	priorityRatio  = harness.Cost("priority_over_normal_p99", "priority / normal")
	priorityFailed = harness.Cost("priority_failures", "priority failures")
	quietFailed    = harness.Cost("quiet_failures", "quiet failures")
	quietP99       = harness.Cost("quiet_p99_ms", "quiet p99 ms")
	quietRatio     = harness.Cost("quiet_over_unloaded_p99", "quiet / unloaded")
)

// withPriority adds what every flood shows about the priority lane.
func withPriority(w harness.Workload) harness.Workload {
	w.Columns = append(w.Columns, normalP99, priorityP99, priorityRatio, priorityFailed)
	w.Targets = append(w.Targets, harness.Target{Metric: priorityRatio, Bound: 0.1}, harness.Target{Metric: priorityFailed})
	return w
}

func suite() []harness.Workload {
	both := []peer{stagecoachPeer, grpcPeer}
	return []harness.Workload{
		withPriority(harness.Workload{
			Name: "10x", About: "10,000 calls/s with 200 ms deadlines, to 20 handlers that take 20 ms",
			Columns: []harness.Metric{goodput},
			Targets: []harness.Target{{Metric: goodput, Bound: 90}},
			Entries: entries(workTime, tenfold, both...),
		}),
		{
			Name: "10x-web", About: "the same flood from grpc-go's client, through package web",
			Columns: []harness.Metric{goodput, normalP99, priorityP99, priorityFailed},
			Targets: []harness.Target{{Metric: goodput, Bound: 85}},
			Entries: entries(workTime, tenfold, webPeer),
		},
		withPriority(harness.Workload{
			Name: "quiet", About: "the same flood, and a second client that makes 100 calls/s",
			Columns: []harness.Metric{quietFailed, quietP99, quietRatio},
			Targets: []harness.Target{{Metric: quietFailed}, {Metric: quietRatio, Bound: 5}},
			Entries: entries(workTime, quietBesideFlood, both...),
		}),
		withPriority(harness.Workload{
			Name: "heap", About: "100 clients with ten 4 MiB calls each, to 20 handlers that take 100 ms",
			Columns: []harness.Metric{peakHeap, heapRatio, harness.Rate, refused, lost, sharedP99},
			Targets: []harness.Target{{Metric: heapRatio, Bound: 1.5}, {Metric: lost}},
			Entries: entries(100*time.Millisecond, largeCalls, both...),
		}),
		{
			Name: "once", About: "100,000 increments by 64 callers, while their connection is cut at random",
			Columns: []harness.Metric{cuts, acknowledged, ranTwice, lost},
			Targets: []harness.Target{{Metric: ranTwice}, {Metric: lost}},
			Entries: entries(0, increments, both...),
		},
	}
}

func steadily(r *harness.Round, c client, rate int) *openLoop {
	return &openLoop{call: c.call(work, make([]byte, 64)), rate: rate, timeout: r.Deadline(deadline)}
}

func healthChecks(c client) *openLoop {
	return &openLoop{call: c.call(health, nil), rate: 100, timeout: harness.CallTimeout}
}

func setLanes(r *harness.Round, normal, priority summary) {
	r.Set(normalP99, normal.P99)
	r.Set(priorityP99, priority.P99)
	r.Set(priorityFailed, priority.Failures)
	setRatio(r, priorityRatio, priority, normal)
}

// setRatio leaves the figure out unless both sides had answers.
func setRatio(r *harness.Round, m harness.Metric, of, to summary) {
	if of.P99 > 0 && to.P99 > 0 {
		r.Set(m, of.P99/to.P99)
	}
}

func tenfold(r *harness.Round, p peer, server *harness.Server) error {
	clients, err := p.connect(server, 1, dialTCP)
	if err != nil {
		return err
	}
	flood, checks, d := steadily(r, clients[0], r.Count(10*capacity)), healthChecks(clients[0]), 40*r.Time
	offer(d, flood, checks)
	r.Set(goodput, 100*float64(flood.answered.Count())/d.Seconds()/float64(capacity))
	setLanes(r, flood.summary(), checks.summary())
	return nil
}

func quietBesideFlood(r *harness.Round, p peer, server *harness.Server) error {
	clients, err := p.connect(server, 2, dialTCP)
	if err != nil {
		return err
	}
	unloaded, quiet := steadily(r, clients[1], capacity/10), steadily(r, clients[1], capacity/10)
	flood, checks := steadily(r, clients[0], r.Count(10*capacity)), healthChecks(clients[0])
	offer(3*r.Time, unloaded)
	offer(10*r.Time, quiet, flood, checks)
	r.Set(quietFailed, float64(quiet.failed))
	r.Set(quietP99, quiet.summary().P99)
	setRatio(r, quietRatio, quiet.summary(), unloaded.summary())
	setLanes(r, flood.summary(), checks.summary())
	return nil
}
