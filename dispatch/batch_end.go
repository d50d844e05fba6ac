package dispatch

import "slices"

// This file holds how jobs come back from a handler.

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
	b := h.batch
	b.recall()
	if len(b.series) > 0 {
		bs.endSeries(h, b.finished, &result{took: bs.costs[b.jobs[0].endpoint.index]})
		return
	}
	bs.collect(h, b.finished)
	bs.putBack(h, b.finished+1)
}

// end takes a batch's last results, and puts back the jobs that were not started.
func (bs *batches) end(h *handler) {
	b := h.batch
	if h.queue.filling == h { // a timer has ended the handler
		bs.begin(h.queue)
	}
	if len(b.series) > 0 {
		bs.settleSeries(h)
	}
	delete(bs.recallable, h)
	h.queue.throttle.end(b)
	bs.collect(h, b.started)
	bs.putBack(h, b.started)

	last := len(bs.busy) - 1
	moved := bs.busy[last]
	bs.busy[b.busyIndex], moved.batch.busyIndex = moved, b.busyIndex
	bs.busy[last] = nil
	bs.busy = bs.busy[:last]

	clear(b.jobs)
	clear(b.results)
	clear(b.series)
	*b = batch{jobs: b.jobs[:0], results: b.results, series: b.series[:0]}
}

// collect takes a batch's results up to count.
func (bs *batches) collect(h *handler, count int) {
	for b := h.batch; b.settled < count; b.settled++ {
		j, r := b.jobs[b.settled], &b.results[b.settled]
		j.inBatch = false
		if j.flow != nil {
			j.flow.Charge(r.took)
		}
		cost := &bs.costs[j.endpoint.index]
		*cost += (min(r.took, batchWork) - *cost) / 4 // quick to forget one slow job, which may only have been preempted
		bs.dispatcher.completions.returned(j, r)
	}
}

// putBack returns a batch's jobs, from the one at index on, to the front of their
// queues. In a pool they then go one to a handler: their methods look quick until a
// slow call has ended, and in another batch each slow one would hold up the rest again.
func (bs *batches) putBack(h *handler, index int) {
	b := h.batch
	for _, j := range slices.Backward(b.jobs[index:b.size]) {
		bs.putBackJob(h.queue, j)
	}
	b.size = index
}

func (bs *batches) putBackJob(q *workQueue, j *job) {
	j.inBatch, j.alone = false, !bs.dispatcher.service.stateful
	bs.dispatcher.backlog.pushFront(q, j)
}
