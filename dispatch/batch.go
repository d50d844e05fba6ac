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
	claims   chan struct{} // has a place for each job but the first
	recalled chan struct{}

	// The handler fills these. A result passes to the dispatcher with the claim of
	// the next job, and the rest with the handler's next report.
	results []result
	started int

	// Only the dispatcher touches these.
	size      int // of jobs, those that have not been put back
	settled   int // of those, the ones whose results have been taken
	since     time.Duration
	busyIndex int
	limited   limit.Call // zero unless a throttle has seen it begin
}

// claim is the handler's. It reports whether the handler may start another job.
func (b *batch) claim() bool {
	claimed := chans.Offer(b.claims, struct{}{})
	return claimed && !chans.IsClosed(b.recalled)
}

// recall is the dispatcher's. It takes every place that the handler has not claimed,
// and returns how many jobs have finished. The handler starts at most one more.
func (b *batch) recall() (finished int) {
	finished = cap(b.claims)
	for chans.Offer(b.claims, struct{}{}) {
		finished--
	}
	close(b.recalled)
	for range cap(b.claims) {
		<-b.claims // the results come with the handler's; any claim that this makes room for sees recalled
	}
	return finished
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

// assign gives work to q's idle handlers, from its lanes in turn.
func (bs *batches) assign(q *workQueue) {
	for tried := 0; tried < lanes && q.jobs > 0 && len(q.idle) > 0; tried++ {
		q.lastLane = (q.lastLane + 1) % lanes
		h := q.idle[len(q.idle)-1]
		if bs.fill(h, q.lastLane) {
			bs.begin(h)
			tried = -1
		}
	}
}

func (bs *batches) slow(q *workQueue, j *job) bool {
	return j.alone || bs.costs[j.endpoint.index] > quick || q.throttle.limits(j)
}

// fill makes h's next batch from a lane: quick jobs, or one slow one.
func (bs *batches) fill(h *handler, lane Lane) bool {
	d := bs.dispatcher
	j := d.admission.next(h.queue, lane)
	if j == nil {
		return false
	}
	if h.batch == nil {
		h.batch = new(batch)
	}
	for work := time.Duration(0); j != nil; j = d.admission.next(h.queue, lane) {
		j.stage, j.inBatch, j.handler = running, true, h
		j.expectedReply = d.replySizes.expect(j)
		bs.watchDeadline(j)
		h.batch.jobs = append(h.batch.jobs, j)
		work += bs.costs[j.endpoint.index]
		if bs.slow(h.queue, j) || work >= batchWork || len(h.batch.jobs) == batchJobs {
			break
		}
		if following := d.backlog.peek(h.queue, lane); following == nil || bs.slow(h.queue, following) {
			break
		}
	}
	return true
}

func (bs *batches) begin(h *handler) {
	d, b := bs.dispatcher, h.batch
	b.size, b.since, b.busyIndex = len(b.jobs), d.now, len(bs.busy)
	b.results = slices.Grow(b.results[:0], b.size)[:b.size]
	if b.size > 1 {
		b.claims, b.recalled = make(chan struct{}, b.size-1), make(chan struct{})
		bs.recallable[h] = struct{}{}
		bs.recaller.Set(recallAfter)
	}
	bs.busy = append(bs.busy, h)
	h.queue.throttle.begin(b)
	d.handlers.setBusy(h)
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

func (bs *batches) recallSlow() {
	for h := range bs.recallable {
		if bs.dispatcher.now-h.batch.since < recallAfter/2 {
			bs.recaller.Set(recallAfter)
		} else {
			bs.recall(h)
		}
	}
}

// recall leaves a busy handler with one unsettled job.
func (bs *batches) recall(h *handler) {
	if _, ok := bs.recallable[h]; !ok {
		return
	}
	delete(bs.recallable, h)
	finished := h.batch.recall()
	bs.collect(h, finished)
	bs.putBack(h, finished+1)
}

// end takes a batch's last results, and puts back the jobs that were not started.
func (bs *batches) end(h *handler) {
	b := h.batch
	if b.claims != nil {
		delete(bs.recallable, h)
	}
	h.queue.throttle.end(b)
	bs.collect(h, b.started)
	bs.putBack(h, b.started)

	last := len(bs.busy) - 1
	moved := bs.busy[last]
	bs.busy[b.busyIndex], moved.batch.busyIndex = moved, b.busyIndex
	bs.busy[last] = nil
	bs.busy = bs.busy[:last]

	clear(b.jobs)
	*b = batch{jobs: b.jobs[:0], results: b.results}
}

// collect takes a batch's results up to count.
func (bs *batches) collect(h *handler, count int) {
	for b := h.batch; b.settled < count; b.settled++ {
		j, r := b.jobs[b.settled], &b.results[b.settled]
		j.inBatch = false
		j.flow.Charge(r.took)
		cost := &bs.costs[j.endpoint.index]
		*cost += (min(r.took, batchWork) - *cost) / 4 // quick to forget one slow job, which may only have been preempted
		bs.dispatcher.completions.returned(j, r)
		*r = result{}
	}
}

// putBack returns a batch's jobs, from the one at index on, to the front of their
// queues. In a pool they then go one to a handler: their methods look quick until a
// slow call has ended, and in another batch each slow one would hold up the rest again.
func (bs *batches) putBack(h *handler, index int) {
	d, b := bs.dispatcher, h.batch
	for _, j := range slices.Backward(b.jobs[index:b.size]) {
		j.inBatch, j.alone = false, !d.service.stateful
		d.backlog.pushFront(h.queue, j)
	}
	b.size = index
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
