package dispatch

import "slices"

// This file holds how jobs get to a handler.

// startAtOnce spares j the queue, if nothing waits there and a handler is free.
func (bs *batches) startAtOnce(q *workQueue, j *job) bool {
	d := bs.dispatcher
	if q.jobs > 0 || d.backlog.holding(j) != nil {
		return false
	}
	if !bs.joins(q, j) {
		bs.begin(q)
	}
	if free := q.filling != nil || len(q.idle) > 0; !free || !q.throttle.admits(j) {
		return false
	}
	q.bypassed = d.now
	bs.add(q, j)
	d.backlog.markChanged(q)
	return true
}

// assign ends a burst. It gives work to q's idle handlers, from its lanes in turn.
func (bs *batches) assign(q *workQueue) {
	bs.begin(q)
	for tried := 0; tried < lanes && q.jobs > 0 && len(q.idle) > 0; tried++ {
		q.lastLane = (q.lastLane + 1) % lanes
		if j := bs.dispatcher.admission.next(q, q.lastLane); j != nil {
			bs.fill(q, j)
			tried = -1
		}
	}
}

// fill makes a batch of j and the quick jobs that wait behind it.
func (bs *batches) fill(q *workQueue, j *job) {
	d, lane := bs.dispatcher, j.lane
	for ; j != nil; j = d.admission.next(q, lane) {
		bs.add(q, j)
		if q.filling == nil {
			return
		}
		if following := d.backlog.peek(q, lane); following == nil || !bs.joins(q, following) {
			break
		}
	}
	bs.begin(q)
}

func (bs *batches) slow(q *workQueue, j *job) bool {
	return j.alone || bs.costs[j.endpoint.index] > quick || q.throttle.limits(j)
}

// joins reports whether j may be added to the batch that is being filled.
func (bs *batches) joins(q *workQueue, j *job) bool {
	return q.filling != nil && j.lane == q.lastLane && len(q.filling.batch.series) == 0 && !bs.slow(q, j)
}

// add puts j in the batch that is being filled, or else in a new one for an idle handler.
// A batch holds quick jobs, or one slow one.
func (bs *batches) add(q *workQueue, j *job) {
	d := bs.dispatcher
	if q.filling == nil {
		q.filling, q.lastLane = bs.takeHandler(q), j.lane
	}
	b := q.filling.batch
	j.stage, j.inBatch, j.handler = running, true, q.filling
	j.expectedReply = d.replySizes.expect(j)
	bs.watchDeadline(j)
	b.jobs = append(b.jobs, j)
	b.size++
	b.work += bs.costs[j.endpoint.index]
	if bs.slow(q, j) || b.work >= batchWork || b.size >= min(batchJobs, d.service.spec.Queue) {
		bs.begin(q)
	}
}

func (bs *batches) takeHandler(q *workQueue) *handler {
	h := bs.dispatcher.handlers.setBusy(q)
	if h.batch == nil {
		h.batch = new(batch)
	}
	h.batch.since, h.batch.busyIndex = bs.dispatcher.now, len(bs.busy)
	bs.busy = append(bs.busy, h)
	return h
}

// begin hands over the batch that is being filled, if there is one.
func (bs *batches) begin(q *workQueue) {
	h := q.filling
	if h == nil {
		return
	}
	q.filling = nil
	b := h.batch
	b.results = slices.Grow(b.results[:0], b.size)[:b.size]
	if later := b.size - 1 + len(b.series); later > 0 {
		b.claims, b.recalled = make(chan struct{}, later), make(chan struct{})
		bs.recallable[h] = struct{}{}
		bs.recaller.Set(recallAfter)
	}
	q.throttle.begin(b)
	bs.dispatcher.handlers.order(h, runBatch)
}
