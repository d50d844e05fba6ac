package dispatch

import (
	"slices"
	"time"
)

// Waking a handler costs more than a quick method does, so calls of methods that
// have lately been quick go to a handler in batches. If a batch turns out to be
// slow, the dispatcher takes what is done and recalls what has not started.
const (
	batchJobs   = 256
	batchWork   = 100 * time.Microsecond // the expected run time of a full batch
	quick       = batchWork / 10
	recallAfter = 500 * time.Microsecond
)

// leash lets a dispatcher cut a batch short. The handler steps and then looks at
// cut, and the dispatcher closes cut and then counts steps, so after n steps the
// handler has finished n jobs and starts at most one more.
type leash struct {
	steps chan struct{} // handler to dispatcher; has room for all
	cut   chan struct{}
}

func (l *leash) step() bool {
	l.steps <- struct{}{}
	return !isClosed(l.cut)
}

func (l *leash) pull() (steps int) {
	close(l.cut)
	for ; len(l.steps) > 0; steps++ {
		<-l.steps
	}
	return steps
}

// learn is quick to forget one slow call, which may only have been preempted.
func (d *dispatcher) learn(j *Job, took time.Duration) {
	cost := &d.costs[j.endpoint.index]
	*cost += (min(took, batchWork) - *cost) / 4
}

func (d *dispatcher) slow(j *Job) bool {
	return j != nil && (j.alone || d.costs[j.endpoint.index] > quick)
}

// fill makes w's next batch from q: quick jobs, or one slow one.
func (d *dispatcher) fill(w *worker, q *queue) bool {
	for work := batchWork; work > 0 && len(w.batch) < batchJobs; {
		if len(w.batch) > 0 && len(q.ready) > 0 && d.slow(q.ready[0].jobs.head) {
			break
		}
		j := d.next(q)
		if j == nil {
			break
		}
		j.stage, j.worker = running, w
		d.stats.Methods[j.endpoint.index].QueueTime += d.now - j.queued
		w.batch = append(w.batch, j)
		if work -= d.costs[j.endpoint.index]; d.slow(j) {
			break
		}
	}
	if len(q.held) > 0 {
		d.staff.held[w.station] = struct{}{}
		d.alarm(&d.alarms.release, congestionPoll, (*dispatcher).release)
	}
	return len(w.batch) > 0
}

func (d *dispatcher) beginBatch(w *worker) {
	m, n := shift{worker: w, batch: w.batch}, len(w.batch)
	if n > 1 {
		m.leash = &leash{make(chan struct{}, n), make(chan struct{})}
		d.leashes[w] = m.leash
		d.alarm(&d.alarms.recall, recallAfter, (*dispatcher).recall)
	}
	w.results = slices.Grow(w.results[:0], n)[:n]
	w.shifts++
	d.stats.Busy++
	w.busySince = d.now
	d.order(m)
}

func (d *dispatcher) recall() {
	for w, l := range d.leashes {
		if d.now-w.busySince < recallAfter/2 {
			d.alarm(&d.alarms.recall, recallAfter, (*dispatcher).recall)
			continue
		}
		done := l.pull()
		d.collect(w, done)
		d.requeue(w, done+1)
	}
}

// requeue puts w's jobs from index from back at the front of their queues. In a
// pool they then go one to a handler: their methods look quick until a slow call
// has ended, and in another batch each slow one would hold up the rest again.
func (d *dispatcher) requeue(w *worker, from int) {
	delete(d.leashes, w)
	for _, j := range slices.Backward(w.batch[from:]) {
		d.stats.Methods[j.endpoint.index].QueueTime -= d.now - j.queued
		j.alone = d.service.style == pooled
		w.station.queues[j.lane].unpop(j)
		d.entered(j, w.station)
	}
	clear(w.batch[from:])
	w.batch = w.batch[:from]
}

// endBatch takes a batch's last results, and puts back the jobs not started.
func (d *dispatcher) endBatch(w *worker, ran int) {
	if len(w.batch) == 0 {
		return
	}
	d.collect(w, ran)
	d.requeue(w, ran)
	clear(w.batch)
	w.batch, w.settled = w.batch[:0], 0
	d.stats.Busy--
}
