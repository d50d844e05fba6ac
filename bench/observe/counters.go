package observe

import (
	"time"

	"github.com/stagecoach/stagecoach/bench/harness"
	"github.com/stagecoach/stagecoach/conn"
	"github.com/stagecoach/stagecoach/dispatch"
)

var (
	countingCPU   = harness.Cost("counting_ns", "counting ns")
	countingShare = harness.Cost("counting_percent", "counting %")
	clockShare    = harness.Cost("counting_and_clock_percent", "with clock reads %")
)

// The counters cannot be turned off, since shedding and fair queueing act on some
// of them. So this times a copy of the statements that count one call, on the
// library's own types and with a warm cache.
type tally struct {
	service   dispatch.Stats
	server    conn.Totals
	epoch     time.Time
	busySince time.Duration
}

//go:noinline
func (t *tally) count(lane, method, size int, queued, started, ended time.Duration) {
	t.server.Requests++
	t.server.BytesIn += uint64(size)
	t.queue(lane, size, 1)
	t.queue(lane, size, -1)
	t.service.Busy++
	t.busySince = started
	m := &t.service.Methods[method]
	m.QueueTime += started - queued
	m.Calls++
	m.RunTime += ended - started
	t.service.Busy--
	t.server.BytesOut += uint64(size)
}

//go:noinline
func (t *tally) queue(lane, size, n int) {
	t.service.Lanes[lane].Queued += n
	t.service.Lanes[lane].Bytes += n * size
}

func counters(r *harness.Round) error {
	calls, _, err := start(r, 0)
	if err != nil {
		return err
	}
	if err := r.Calls(calls); err != nil {
		return err
	}
	t := &tally{service: dispatch.Stats{Methods: make([]dispatch.MethodStats, 1)}, epoch: time.Now()}
	micros := func(once func()) float64 {
		n, start := r.Count(1_000_000), time.Now()
		for range n {
			once()
		}
		return harness.Micros(time.Since(start)) / float64(n)
	}
	counting := micros(func() { t.count(0, 0, 64, 1, 2, 3) })
	// The scheduler needs these three reads of the clock too.
	clocked := micros(func() { t.count(0, 0, 64, time.Since(t.epoch), time.Since(t.epoch), time.Since(t.epoch)) })
	r.Set(countingCPU, 1000*counting)
	r.Set(countingShare, 100*counting/cpuPerCall(r))
	r.Set(clockShare, 100*clocked/cpuPerCall(r))
	return nil
}
