package dispatch

import (
	"slices"
	"time"

	"github.com/stagecoach/stagecoach/dispatch/internal/limit"
	"github.com/stagecoach/stagecoach/internal/chans"
	"github.com/stagecoach/stagecoach/internal/loop"
)

// Waking a handler costs more than a quick method does, so jobs of methods that
// have lately been quick go to a handler in batches. If a batch turns out to be
// slow, the dispatcher takes what is done and recalls what has not started.
const (
	batchJobs   = 256
	batchWork   = 100 * time.Microsecond // the expected run time of a full batch
	quick       = batchWork / 10
	recallAfter = 500 * time.Microsecond
	// watchAhead is how near its deadline a running call must be to get a timer.
	// For one further off, a later sweep is soon enough.
	watchAhead = sweepEvery * 3 / 2
)

// batch is the jobs that one handler has been given. Its memory is used again for
// that handler's next batch.
type batch struct {
	// Fixed while the handler has the batch.
	jobs     []*job
	series   []any         // the requests of sends that share the only job; see series.go
	claims   chan struct{} // has a place for each job or send but the first
	recalled chan struct{}

	// The handler fills these. A result passes to the dispatcher with the claim of
	// the next job, and the rest with the handler's next report.
	results []result
	started int
	repeats int // sends of the series that it has started

	// The dispatcher sets this before it closes recalled.
	finished int // jobs or sends before the one that the recall has left to the handler

	// Only the dispatcher touches these.
	size      int           // of jobs, those that have not been put back
	settled   int           // of those, the ones whose results have been taken
	work      time.Duration // that the jobs are expected to take
	since     time.Duration
	busyIndex int
	limited   limit.Call // zero unless a throttle has seen it begin
}

// claim is the handler's. It reports whether the handler may start another job or send.
// A claim that a recall has counted stands, even if the handler sees that recall.
func (b *batch) claim() bool {
	if claimed := chans.Offer(b.claims, struct{}{}); !claimed {
		return false
	}
	return !chans.IsClosed(b.recalled) || b.started+b.repeats <= b.finished
}

// recall is the dispatcher's. It takes every place that the handler has not claimed,
// and so learns how many jobs have finished. The handler keeps the next.
func (b *batch) recall() {
	b.finished = cap(b.claims)
	for chans.Offer(b.claims, struct{}{}) {
		b.finished--
	}
	close(b.recalled)
	for range cap(b.claims) {
		<-b.claims // the results come with the handler's; any claim that this makes room for sees recalled
	}
}

// unsettled returns the jobs that the handler may be running, or may yet run.
func (b *batch) unsettled() []*job { return b.jobs[b.settled:b.size] }

// batches gives jobs to handlers, and takes their results.
type batches struct {
	dispatcher *dispatcher
	costs      []time.Duration // of each endpoint's recent jobs
	busy       []*handler
	recallable map[*handler]struct{} // the busy ones that have jobs to claim
	recaller   *loop.Alarm
}

func (bs *batches) init(d *dispatcher) {
	bs.dispatcher = d
	bs.costs = slices.Repeat([]time.Duration{batchWork}, len(d.service.endpoints))
	bs.recallable = make(map[*handler]struct{})
	bs.recaller = d.newAlarm(bs.recallSlow)
}

// runningLocalSends reports whether a handler has a quick batch of sends from this process.
func (bs *batches) runningLocalSends() bool {
	for h := range bs.recallable {
		if j := h.batch.jobs[0]; j.local != nil && j.oneWay() {
			return true
		}
	}
	return false
}

func (bs *batches) watchDeadlines() {
	for _, h := range bs.busy {
		for _, j := range h.batch.unsettled() {
			bs.watchDeadline(j)
		}
	}
}

// watchDeadline is for remote calls. In process, the caller watches the deadline.
func (bs *batches) watchDeadline(j *job) {
	if j.remote == nil || j.stage == completed {
		return
	}
	if left, limited := j.timeLeft(bs.dispatcher.now); limited && left < watchAhead {
		j.life.WatchDeadline()
	}
}
